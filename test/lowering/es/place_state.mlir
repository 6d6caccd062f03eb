// RUN: milliner-opt %s --es-place-state | FileCheck %s
// RUN: milliner-opt %s --es-place-state --es-fuse --es-to-nest | FileCheck %s --check-prefix=BUFFERS

!past = tensor<2x?xf32, ["n"]>
!next = tensor<2x?xf32, ["n + 1"]>

// CHECK-LABEL: @appends(
// CHECK-SAME: %arg0: tensor<2x?xf32, ["capacity[::2048]"]>, %arg1: tensor<2x1xf32>, %arg2: tensor<?x0xi8, ["n"]>
// CHECK-SAME: growth = {capacity = "capacity[::2048]", length = "n", next_length = "n + 1"}
// CHECK-SAME: update = "append"
// CHECK-NEXT: %0 = "es.append"(%arg0, %arg1) {axis = 1 : i64, start = "n"}
// CHECK-NEXT: %1 = "es.slice"(%0) {sizes = [2, "n + 1"], starts = [0, 0]
// CHECK-NEXT: %2 = "es.neg"(%1)
// CHECK-NEXT: return %2, %0
// BUFFERS-LABEL: func.func @appends(
// BUFFERS-NOT: nest.temp
// BUFFERS-NOT: nest.commit
// BUFFERS: return
func.func @appends(%past: !past, %new: tensor<2x1xf32>) -> (!next, !next) attributes {
  milliner.interface = {is_graph = true, carried = [{input = "past", output = "next", axis = 1}], parameters = [
    {name = "past", dtype = "float32", usage = "input", shape = [2, "n"]},
    {name = "new", dtype = "float32", usage = "input", shape = [2, 1]},
    {name = "next", dtype = "float32", usage = "output", shape = [2, "n + 1"], read_only = false},
    {name = "y", dtype = "float32", usage = "output", shape = [2, "n + 1"], read_only = false}]}
} {
  %parts = builtin.unrealized_conversion_cast %past, %new : !past, tensor<2x1xf32> to tuple<!past, tensor<2x1xf32>>
  %next = "es.concat"(%parts) {axis = 1} : (tuple<!past, tensor<2x1xf32>>) -> !next
  %y = "es.neg"(%next) : (!next) -> !next
  return %next, %y : !next, !next
}

// CHECK-LABEL: @keeps_its_shape(
// CHECK-SAME: update = "copy"
// CHECK-NEXT: %0 = "es.neg"(%arg0)
// CHECK-NEXT: return %0
// BUFFERS-LABEL: func.func @keeps_its_shape(
// BUFFERS: %[[NEXT:.*]] = "nest.temp"
// BUFFERS: "nest.commit"(%[[NEXT]],
// BUFFERS-NEXT: return
func.func @keeps_its_shape(%h: tensor<3xf32>) -> tensor<3xf32> attributes {
  milliner.interface = {is_graph = true, carried = [{input = "h", output = "next"}], parameters = [
    {name = "h", dtype = "float32", usage = "input", shape = [3]},
    {name = "next", dtype = "float32", usage = "output", shape = [3], read_only = false}]}
} {
  %next = "es.neg"(%h) : (tensor<3xf32>) -> tensor<3xf32>
  return %next : tensor<3xf32>
}
