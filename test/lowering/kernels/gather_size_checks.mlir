// RUN: milliner-opt %s --nest-gather-size-checks | FileCheck %s

// A test of the given sizes moves to the interface, once. One of a measured size moves up to its
// binding, with the limit on sizes. One in a branch stays.
// CHECK-LABEL: @f(
// CHECK-SAME: conditions = [{message = "too short", node = "{{[^"]*}}", size = "n - 2"}]
// CHECK-SAME: later_conditions = [{{.*}}"too few"{{.*}}"in a branch"{{.*}}"k must be 0 or more"
// CHECK-NEXT: "nest.bind_size"
// CHECK-NEXT: "nest.require_size"() {message = "k is past the limit of 2**40"
// CHECK-NEXT: "nest.require_size"() {message = "too few"
// CHECK-NEXT: "nest.open_size"
// CHECK-NEXT: scf.if
// CHECK-NEXT: "nest.require_size"() {message = "in a branch"
// CHECK-NOT: nest.require_size
func.func @f(%count: i64, %flag: i1) attributes {milliner.interface = {is_graph = true, parameters = [], conditions = []}} {
  "nest.bind_size"(%count) {size = "k"} : (i64) -> ()
  %k = "nest.open_size"() {size = "k"} : () -> index
  "nest.require_size"() {size = "n - 2", message = "too short"} : () -> ()
  scf.if %flag {
    "nest.require_size"() {size = "n - 3", message = "in a branch"} : () -> ()
  }
  "nest.require_size"() {size = "k - n", message = "too few"} : () -> ()
  "nest.require_size"() {size = "n - 2", message = "again"} : () -> ()
  return
}
