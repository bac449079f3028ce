/* sched/block_ring.h and sched/threaded_executor.cpp, with a statement for each atomic operation.
 *
 * Spin tries every net of CHAINS chains, and for each every interleaving of SEATS threads over
 * BLOCKS blocks with WINDOW in flight. With ASYNC, any one chain completes on another thread.
 * It checks that a task starts once, after its parents and after the block that had its slot; that
 * a counter is clear before its slot is reused; and that the run ends, with nothing left to do.
 *
 * The queues are one bag, since a thread looks in all before it gives up. Helpers may leave when
 * they find nothing, and need not come back, so the run may never depend on them. */
#include "sleeper.pml"

#ifdef PLANT_NO_SPARE_SLOT
#define SLOTS WINDOW
#else
#define SLOTS (WINDOW + 1)
#endif
#ifdef PLANT_WIDE_WINDOW
#define OPEN (WINDOW + 1)
#else
#define OPEN WINDOW
#endif
#define TASKS (CHAINS * BLOCKS)
#define NONE 255
#define BIT(i) (1 << (i))
#define TASK(chain, block) ((block) * CHAINS + (chain))
#define COUNTER(block, index) counter[(block) % SLOTS * (CHAINS + 1) + (index)]
#define WHOLE_BLOCKS(count) (BIT((count) * CHAINS) - 1)

/* The net, as sets of chains. `next` and `before` are edges from one block to the next. */
byte same[CHAINS], next[CHAINS], parents[CHAINS], before[CHAINS];
byte inputs[CHAINS], recurrent_inputs[CHAINS], frontier, finals, async_chain = NONE;

byte counter[SLOTS * (CHAINS + 1)];
short freed, queued, pending, reports, done; /* Sets of tasks. */
bool over;
Sleeper caller;

#ifdef PLANT_FIRST_COUNT
#define FIRST(chain) (inputs[chain] - (recurrent_inputs[chain] > 0))
#else
#define FIRST(chain) (inputs[chain] - recurrent_inputs[chain])
#endif
#define NEEDED(chain, block) \
  ((block) == 0 -> FIRST(chain) : inputs[chain] + (parents[chain] == 0 && (block) >= OPEN))

/* Takes any member of a set that is not empty. */
inline take(set, member) {
  member = 0;
  do
  :: set >> member > 1 -> member++
  :: set & BIT(member) -> set = set & ~BIT(member); break
  od
}

inline arrive(of_block, index) {
  if
  :: expected == 1 -> last = true
  :: else ->
    last = COUNTER(of_block, index) + 1 >= expected;
    if
    :: !last -> atomic { COUNTER(of_block, index)++; last = COUNTER(of_block, index) >= expected }
    :: else
    fi;
    if
    :: last -> COUNTER(of_block, index) = 0
    :: else
    fi
  fi;
  expected = 0
}

/* The first task that is freed stays with this thread, and the rest are queued. */
inline signal() {
  if
  :: to_block < BLOCKS ->
    expected = NEEDED(c, to_block);
    arrive(to_block, c);
    atomic {
      if
      :: last ->
        assert(!(freed & BIT(TASK(c, to_block))));
        freed = freed | BIT(TASK(c, to_block));
        if
        :: task == NONE -> task = TASK(c, to_block)
        :: else -> queued = queued | BIT(TASK(c, to_block)); surplus = true
        fi
      :: else
      fi;
      last = false
    }
  :: else
  fi
}

inline signal_each(chains, ahead) {
  atomic { targets = chains; to_block = block + ahead };
  do
  :: atomic { targets & BIT(c) -> targets = targets & ~BIT(c) }; signal()
  :: atomic { targets != 0 && !(targets & BIT(c)) -> c++ }
  :: atomic { targets == 0 -> c = 0; to_block = 0 }; break
  od
}

inline release() {
  atomic { done = done | BIT(task); block = task / CHAINS; chain = task % CHAINS; task = NONE };
  signal_each(same[chain], 0);
  signal_each(next[chain], 1);
  do
  :: same[chain] != 0 -> break
  :: else ->
    expected = finals + (block > 0);
    arrive(block, CHAINS);
    if
    :: !last -> break
    :: last && block + 1 == BLOCKS ->
      assert(done == WHOLE_BLOCKS(BLOCKS));
      over = true;
      surplus = true;
      break
    :: else -> signal_each(frontier, OPEN); block++
    fi
  od;
  if
  :: surplus -> wake(caller)
  :: else
  fi;
  atomic { surplus = false; last = false; block = 0; chain = 0 }
}

inline check_start() {
  block = task / CHAINS;
  chain = task % CHAINS;
  assert((done >> block * CHAINS & parents[chain]) == parents[chain]);
  assert(block == 0 || (done >> (block - 1) * CHAINS & before[chain]) == before[chain]);
  assert(block < WINDOW || (done & WHOLE_BLOCKS(block - WINDOW + 1)) == WHOLE_BLOCKS(block - WINDOW + 1));
  block = 0;
  chain = 0
}

proctype seat(bool is_caller) {
  byte task = NONE, block, chain, targets, c, to_block, expected;
  bool last, surplus;
  do
  :: over -> break
  :: atomic {
      !over && (task != NONE || queued != 0 || reports != 0) ->
      if
      :: task != NONE
      :: task == NONE && queued != 0 -> take(queued, task)
      :: task == NONE && queued == 0 -> take(reports, task); last = true
      fi;
      if
      :: !last ->
        check_start();
        if
        :: task % CHAINS == async_chain -> pending = pending | BIT(task); task = NONE
        :: else
        fi
      :: else -> last = false
      fi
    };
    if
    :: task != NONE -> release()
    :: else
    fi
  :: !over && task == NONE && queued == 0 && reports == 0 ->
    if
    :: is_caller -> sleep_unless(caller, over || reports != 0)
    :: else -> break
    fi
  od
}

proctype elsewhere() {
  byte task;
end_idle:
  do
  :: atomic { pending != 0 -> take(pending, task); reports = reports | BIT(task); task = 0 };
    wake(caller)
  od
}

init {
  byte from, to;
  atomic {
    for (to : 0 .. CHAINS - 1) {
      for (from : 0 .. CHAINS - 1) {
        if
        :: from < to ->
          same[from] = same[from] | BIT(to);
          parents[to] = parents[to] | BIT(from);
          inputs[to]++
        :: true
        fi;
        if
        :: true ->
          next[from] = next[from] | BIT(to);
          before[to] = before[to] | BIT(from);
          inputs[to]++;
          recurrent_inputs[to]++
        :: true
        fi
      }
    }
    for (to : 0 .. CHAINS - 1) {
      frontier = frontier | (parents[to] == 0) << to;
      finals = finals + (same[to] == 0);
      for (from : 0 .. OPEN - 1) {
        queued = queued | (from < BLOCKS && NEEDED(to, from) == 0 -> BIT(TASK(to, from)) : 0)
      }
    }
    freed = queued;
#ifdef ASYNC
    select (to : 0 .. CHAINS - 1);
    async_chain = to;
    run elsewhere();
#endif
    run seat(true);
    for (to : 2 .. SEATS) { run seat(false) }
  }
  timeout; /* No thread can move. */
  assert(over && !caller.waiting);
  for (to : 0 .. SLOTS * (CHAINS + 1) - 1) { assert(counter[to] == 0) }
}
