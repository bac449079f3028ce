/* sched/sleeper.h. Spurious wake-ups are left out, since they could only hide a lost one. */
typedef Sleeper { bool locked; bool asleep; bool waiting }

inline sleep_unless(owner, wanted) {
  atomic { !owner.locked -> owner.locked = true };
  owner.asleep = true;
  if
  :: wanted
  :: else ->
    atomic { owner.waiting = true; owner.locked = false };
end_asleep:
    atomic { !owner.waiting && !owner.locked -> owner.locked = true }
  fi;
  owner.asleep = false;
  owner.locked = false
}

inline wake(owner) {
  if
  :: owner.asleep ->
#ifndef PLANT_WAKE_WITHOUT_LOCK
    !owner.locked; /* Taking the lock and giving it back. */
#endif
    owner.waiting = false
  :: else
  fi
}
