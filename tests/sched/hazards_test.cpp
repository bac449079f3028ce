#include "sched/hazards.h"

#include "expect_error.h"
#include "sched/test_nets.h"

namespace rondel::sched {
namespace {

// Such as "0>1 1>0'", where the mark means the next step.
std::string edges_of(std::string_view net) {
  std::ostringstream text;
  for (const RNNNetOperator& op : analyse_hazards(parse_net(net))) {
    for (const Edge& edge : op.dependents) {
      text << (text.tellp() > 0 ? " " : "") << op.order << '>' << edge.op
           << (edge.recurrent ? "'" : "");
    }
  }
  return text.str();
}

TEST(Hazards, OrderExactlyWhatConflicts) {
  struct Case {
    const char* why;
    const char* net;
    const char* edges;
  };
  for (const Case& c : {
           Case{"a plain cell", "x > a; a h- > h; h > y", "0>1 1>2 1>1'"},
           Case{"layers do not wait for each other's readers", "h- x > h; h g- > g",
                "0>1 0>0' 1>1'"},
           Case{"two writes with no read between", "x > a; x > a; a > y", "0>1 1>2"},
           Case{"a write after a read", "x > a; a > y; x > a", "0>1 0>2 1>2"},
           Case{"in place on a shared buffer", "S x > S; x > y", "0>0'"},
           Case{"a shared temporary is reused", "x > U; U > y; U > z", "0>1 0>2 0>0' 1>0' 2>0'"},
           Case{"a delay line", "x > d; d- > y", "0>1'"},
           Case{"two steps back", "x > d; d-- > y", "0>1' 1>1'"},
           Case{"a repeated input", "x > a; a a > y", "0>1"},
       }) {
    EXPECT_EQ(edges_of(c.net), c.edges) << c.why;
  }
}

TEST(Hazards, FillInTheDescriptors) {
  NetSpec net = parse_net("h- > view; x > a; a view h- > h; h > y");
  net.operators[0].is_link = true;
  net.operators[3].reads_timestep = true;
  const std::vector<RNNNetOperator> ops = analyse_hazards(net);
  const auto fields = [&](int i) {
    const RNNNetOperator& op = ops[i];
    return std::tuple(op.order, op.dynamic_inputs, op.recurrent_inputs, op.frontier, op.link_op,
                      op.has_timestep);
  };
  EXPECT_EQ(fields(0), std::tuple(0, 1, 1, true, true, false));
  EXPECT_EQ(fields(1), std::tuple(1, 0, 0, true, false, false));
  EXPECT_EQ(fields(2), std::tuple(2, 3, 1, false, false, false));
  EXPECT_EQ(fields(3), std::tuple(3, 1, 0, false, false, true));
  EXPECT_THAT(ops[2].parents, testing::ElementsAre(Edge{false, 0}, Edge{false, 1}, Edge{true, 2}));
}

TEST(Hazards, RefuseABadAccess) {
  NetSpec net = parse_net("x > y");
  net.operators[0].reads[0].window = 0;
  EXPECT_THAT([&] { (void)analyse_hazards(net); }, refuses_with("operator 0", "window 0"));
  net.operators[0].reads[0] = {7};
  EXPECT_THAT([&] { (void)analyse_hazards(net); }, refuses_with("buffer 7"));
}

}  // namespace
}  // namespace rondel::sched
