// RUN: milliner-opt %s --nest-apply-schedule --cse --split-input-file --verify-diagnostics | FileCheck %s

!loop = !nest.loop
// A split that does not divide limits the inner loop. The plan stays on the loops.
// CHECK-DAG: #[[LIMIT:.*]] = affine_map<(d0) -> (d0 * -4 + 10, 4)>
// CHECK-DAG: #[[INDEX:.*]] = affine_map<(d0, d1) -> (d0 * 4 + d1)>
// CHECK-LABEL: @split(
// CHECK: scf.for %[[OUTER:.*]] = %c0 to %c3
// CHECK: %[[END:.*]] = affine.min #[[LIMIT]](%[[OUTER]])
// CHECK: scf.for %[[INNER:.*]] = %c0 to %[[END]]
// CHECK: %[[I:.*]] = affine.apply #[[INDEX]](%[[OUTER]], %[[INNER]])
// CHECK: memref.store %arg1, %arg0[%[[I]]]
// CHECK: } {nest.vectorize}
// CHECK: } {nest.parallel = {dynamic = true}}
func.func @split(%A: memref<10xf32>, %v: f32) {
  %n = arith.constant 10 : index
  "nest.schedule"() ({
    %s, %i = "nest.nest"(%n) ({
    ^logic(%x: index):
      memref.store %v, %A[%x] : memref<10xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %outer, %inner = "nest.split"(%i) {by = 4} : (!loop) -> (!loop, !loop)
    "nest.parallel"(%outer) {dynamic = true} : (!loop) -> ()
    "nest.vectorize"(%inner) : (!loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
// CHECK-LABEL: @order_and_pad(
// CHECK: scf.for %[[J:.*]] = %c0 to %arg2
// CHECK: scf.for %[[PADDED:.*]] = %c2 to %c7
// CHECK: %[[I:.*]] = affine.apply {{.*}}(%[[PADDED]])
// CHECK: memref.store %arg1, %arg0[%[[I]], %[[J]]]
func.func @order_and_pad(%A: memref<5x?xf32>, %v: f32, %n: index) {
  %m = arith.constant 5 : index
  "nest.schedule"() ({
    %s, %i, %j = "nest.nest"(%m, %n) ({
    ^logic(%x: index, %y: index):
      memref.store %v, %A[%x, %y] : memref<5x?xf32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    %padded = "nest.pad"(%i) {by = 2} : (!loop) -> !loop
    "nest.order"(%j, %padded) : (!loop, !loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
// CHECK-LABEL: @skew(
// CHECK: scf.for %[[SUM:.*]] = %c0 to %c10
// CHECK: %[[START:.*]] = affine.max {{.*}}(%[[SUM]])
// CHECK: %[[END:.*]] = affine.min {{.*}}(%[[SUM]])
// CHECK: scf.for %{{.*}} = %[[START]] to %[[END]]
// CHECK-NOT: scf.if
func.func @skew(%A: memref<8x3xf32>, %v: f32) {
  %m = arith.constant 8 : index
  %n = arith.constant 3 : index
  "nest.schedule"() ({
    %s, %i, %j = "nest.nest"(%m, %n) ({
    ^logic(%x: index, %y: index):
      memref.store %v, %A[%x, %y] : memref<8x3xf32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    %skewed = "nest.skew"(%i, %j) : (!loop, !loop) -> !loop
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
// The shorter nest is guarded. A cache wraps the loop that it names.
// CHECK-LABEL: @fuse_unequal(
// CHECK: "nest.cached"(%arg1)
// CHECK: scf.for %[[I:.*]] = %c0 to %c8
// CHECK-NEXT: memref.store %arg2, %arg0[%[[I]]]
// CHECK: scf.if
// CHECK-NEXT: memref.store %arg2, %arg1[%[[I]]]
func.func @fuse_unequal(%A: memref<8xf32>, %B: memref<5xf32>, %v: f32) {
  %m = arith.constant 8 : index
  %n = arith.constant 5 : index
  "nest.schedule"() ({
    %first, %i = "nest.nest"(%m) ({
    ^logic(%x: index):
      memref.store %v, %A[%x] : memref<8xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %second, %j = "nest.nest"(%n) ({
    ^logic(%x: index):
      memref.store %v, %B[%x] : memref<5xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %both, %which, %k = "nest.fuse"(%first, %second) {depth = 1}
        : (!nest.space, !nest.space) -> (!nest.space, !loop, !loop)
    "nest.cache"(%B, %k) : (memref<5xf32>, !loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
func.func @stale_handle(%n: index) {
  "nest.schedule"() ({
    %s, %i = "nest.nest"(%n) ({ ^logic(%x: index): transform.yield }) : (index) -> (!nest.space, !loop)
    %outer, %inner = "nest.split"(%i) {by = 4} : (!loop) -> (!loop, !loop)
    // expected-error @+1 {{an earlier step replaced one}}
    "nest.unroll"(%i) : (!loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

// A condition around all of the logic limits the loops.
// CHECK-LABEL: @triangle(
// CHECK: scf.for %[[I:.*]] = %c1 to %c8
// CHECK: scf.for %{{.*}} = %c0 to %[[I]]
func.func @triangle(%A: memref<8x8xf32>, %v: f32) {
  %n = arith.constant 8 : index
  "nest.schedule"() ({
    %s:3 = "nest.nest"(%n, %n) ({
    ^logic(%i: index, %j: index):
      %below = arith.cmpi slt, %j, %i : index
      scf.if %below {
        memref.store %v, %A[%i, %j] : memref<8x8xf32>
      }
      transform.yield
    }) : (index, index) -> (!nest.space, !nest.loop, !nest.loop)
    transform.yield
  }) : () -> ()
  return
}

// A prefetch follows each run of the logic, at subscripts made from its counters.
// CHECK-LABEL: @prefetch(
// CHECK: scf.for %[[I:.*]] =
// CHECK: memref.store
// CHECK: %[[AHEAD:.*]] = affine.apply {{.*}}%[[I]]
// CHECK: memref.prefetch %arg0[%[[AHEAD]]]
func.func @prefetch(%A: memref<100xf32>, %v: f32) {
  %n = arith.constant 100 : index
  "nest.schedule"() ({
    %space, %i = "nest.nest"(%n) ({
    ^logic(%x: index):
      memref.store %v, %A[%x] : memref<100xf32>
      transform.yield
    }) : (index) -> (!nest.space, !nest.loop)
    "nest.prefetch"(%space, %A) {at = affine_map<(x) -> (x + 16)>} : (!nest.space, memref<100xf32>) -> ()
    transform.yield
  }) : () -> ()
  return
}
