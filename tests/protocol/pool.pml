/* sched/pool.cpp, with a statement for each atomic operation.
 *
 * OWNERS threads each make a crew of SEATS seats JOBS times, from a pool of WORKERS. It checks that
 * no worker touches a crew that has gone, that a seat has one helper at a time, that every crew's
 * destructor returns, and that no worker sleeps on an invitation. */
#include "sleeper.pml"

#define IDLE 255
#define BUSY 254
#define HELPERS (SEATS - 1)
#define CREW(seat) ((seat) / HELPERS)

byte mailbox[WORKERS] = IDLE;
Sleeper sleeper[WORKERS];
bool alive[OWNERS];
byte helpers[OWNERS];
bool taken[OWNERS * HELPERS], at_work[OWNERS * HELPERS];
byte invited[OWNERS * HELPERS] = IDLE;
byte waking;

inline vacate(which) {
  atomic { assert(alive[CREW(which)]); taken[which] = false };
  atomic { assert(alive[CREW(which)]); helpers[CREW(which)]-- }
}

inline recruit(crew) {
  atomic { s = (helpers[crew] == HELPERS -> crew + 1 : crew) * HELPERS; w = 0 };
  do
  :: s == (crew + 1) * HELPERS || w == WORKERS -> break
  :: else ->
    atomic { assert(alive[crew]); was = taken[s]; taken[s] = true };
    if
    :: !was ->
      helpers[crew]++;
      do
      :: w == WORKERS -> vacate(s); break
      :: atomic { w < WORKERS && mailbox[w] == IDLE -> mailbox[w] = s; waking++ };
        wake(sleeper[w]);
        atomic { waking--; assert(alive[crew]); invited[s] = w; w++ };
        break
      :: atomic { w < WORKERS && mailbox[w] != IDLE -> w++ }
      od
    :: else
    fi;
    s++
  od;
  atomic { s = 0; w = 0; was = false }
}

active [WORKERS] proctype worker() {
  byte seat, s, w;
  bool was;
  do
  :: atomic {
      mailbox[_pid] != IDLE ->
      seat = mailbox[_pid];
      mailbox[_pid] = BUSY;
      assert(alive[CREW(seat)] && !at_work[seat]);
      at_work[seat] = true
    };
    if
    :: recruit(CREW(seat)) /* As when it queues a task. */
    :: true
    fi;
    atomic { at_work[seat] = false; mailbox[_pid] = IDLE };
    vacate(seat);
    seat = 0
  :: mailbox[_pid] == IDLE -> sleep_unless(sleeper[_pid], mailbox[_pid] != IDLE)
  od
}

active [OWNERS] proctype caller() {
  byte crew = _pid - WORKERS, job, s, w;
  bool was;
  for (job : 1 .. JOBS) {
    alive[crew] = true;
    recruit(crew);
    do
    :: helpers[crew] == 0 -> break
#ifdef PLANT_NO_WAIT_FOR_HELPERS
    :: true -> break
#endif
    :: else ->
      for (s : crew * HELPERS .. (crew + 1) * HELPERS - 1) {
        w = invited[s];
        if
        :: atomic { w != IDLE && mailbox[w] == s -> mailbox[w] = IDLE }; vacate(s)
        :: else
        fi
      }
    od;
    atomic {
      alive[crew] = false;
      for (s : crew * HELPERS .. (crew + 1) * HELPERS - 1) { assert(!taken[s]); invited[s] = IDLE };
      s = 0;
      w = 0
    }
  }
}

/* Once its inviter has finished waking it, an invited worker is awake. */
active proctype monitor() {
  byte w;
  atomic {
    select (w : 0 .. WORKERS - 1)
  };
end_watching:
  atomic { waking == 0 && sleeper[w].waiting && mailbox[w] != IDLE -> assert(false) }
}
