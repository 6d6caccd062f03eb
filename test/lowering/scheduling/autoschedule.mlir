// RUN: milliner-opt %s --nest-autoschedule --split-input-file --verify-diagnostics | FileCheck %s

!loop = !nest.loop
!m = memref<256x256xf32>
module attributes {milliner.machine = {features = ["avx", "fma"], vector_bytes = 32}} {

// A product gets a register tile, a packed right operand, and threads.
// CHECK-LABEL: @product(
// CHECK-SAME: strategies = ["gemm-packing"]
// CHECK: %[[NEST:.*]]:4 = "nest.nest"
// CHECK: "nest.split"(%{{.*}}) {by = 6 : i64}
// CHECK: %[[COLUMNS:.*]]:2 = "nest.split"(%{{.*}}) {by = 16 : i64}
// CHECK: "nest.vectorize"(%[[COLUMNS]]#1)
// CHECK: "nest.parallel"
// CHECK: "nest.cache"(%arg1
// CHECK: "nest.cache"(%arg2
// CHECK-NOT: "nest.auto"
func.func @product(%A: !m, %B: !m, %C: !m) {
  %n = arith.constant 256 : index
  "nest.schedule"() ({
    %s:4 = "nest.nest"(%n, %n, %n) ({
    ^logic(%i: index, %j: index, %k: index):
      %a = memref.load %A[%i, %k] : !m
      %b = memref.load %B[%k, %j] : !m
      %c = memref.load %C[%i, %j] : !m
      %term = arith.mulf %a, %b : f32
      %sum = arith.addf %c, %term : f32
      memref.store %sum, %C[%i, %j] : !m
      transform.yield
    }) : (index, index, index) -> (!nest.space, !loop, !loop, !loop)
    %auto = "nest.auto"(%s#0) {shared = 0, threads = 2} : (!nest.space) -> !nest.space
    transform.yield
  }) : () -> ()
  return
}

// A choice on the function overrules the scheduler's own; one that does not suit is passed over.
// CHECK-LABEL: @chosen(
// CHECK: "nest.split"(%{{.*}}) {by = 8 : i64}
// CHECK-NOT: "nest.parallel"
func.func @chosen(%A: !m, %B: !m) attributes {nest.chosen = {tile_columns = 8, parallel = 0, along_reads = 7}} {
  %n = arith.constant 256 : index
  "nest.schedule"() ({
    %s:3 = "nest.nest"(%n, %n) ({
    ^logic(%i: index, %j: index):
      %a = memref.load %A[%i, %j] : !m
      memref.store %a, %B[%j, %i] : !m
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    %auto = "nest.auto"(%s#0) {shared = 0} : (!nest.space) -> !nest.space
    transform.yield
  }) : () -> ()
  return
}

// Each element needs the one to its left, so the rows are free and nothing is vectorized.
// CHECK-LABEL: @running_sum(
// CHECK: %[[NEST:.*]]:3 = "nest.nest"
// CHECK: %[[ROWS:.*]]:2 = "nest.split"(%[[NEST]]#1)
// CHECK-NEXT: "nest.order"(%[[ROWS]]#0, %[[ROWS]]#1, %[[NEST]]#2)
// CHECK: "nest.parallel"(%[[ROWS]]#0)
func.func @running_sum(%A: !m) {
  %n = arith.constant 255 : index
  "nest.schedule"() ({
    %s:3 = "nest.nest"(%n, %n) ({
    ^logic(%i: index, %j: index):
      %next = affine.apply affine_map<(j) -> (j + 1)>(%j)
      %a = memref.load %A[%i, %j] : !m
      %b = memref.load %A[%i, %next] : !m
      %sum = arith.addf %a, %b : f32
      memref.store %sum, %A[%i, %next] : !m
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    %auto = "nest.auto"(%s#0) {shared = 0} : (!nest.space) -> !nest.space
    transform.yield
  }) : () -> ()
  return
}

}

// -----

func.func @already_planned(%n: index) {
  "nest.schedule"() ({
    %s, %i = "nest.nest"(%n) ({
    ^logic(%x: index):
      transform.yield
    }) : (index) -> (!nest.space, !nest.loop)
    "nest.vectorize"(%i) : (!nest.loop) -> ()
    // expected-error @below {{no other step may name}}
    %auto = "nest.auto"(%s) {shared = 0} : (!nest.space) -> !nest.space
    transform.yield
  }) : () -> ()
  return
}
