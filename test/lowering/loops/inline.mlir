// RUN: milliner-opt %s --nest-inline --split-input-file --verify-diagnostics | FileCheck %s

!loop = !nest.loop

// Two loads of one element share a copy.
// CHECK-LABEL: @twice(
// CHECK: "nest.nest"
// CHECK: %[[NEXT:.*]] = affine.apply
// CHECK: memref.load %arg0[%{{.*}}]
// CHECK-NEXT: %[[V:.*]] = arith.negf
// CHECK-NEXT: arith.mulf %[[V]], %[[V]]
// CHECK-NOT: "nest.nest"
func.func @twice(%A: memref<9xf32>, %B: memref<8xf32>) {
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %T = "nest.temp"() {zeroed = true} : () -> memref<9xf32>
  "nest.schedule"() ({
    %first, %i = "nest.nest"(%c9) ({
    ^logic(%x: index):
      %v = memref.load %A[%x] : memref<9xf32>
      %w = arith.negf %v : f32
      memref.store %w, %T[%x] : memref<9xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %second, %j = "nest.nest"(%c8) ({
    ^logic(%x: index):
      %next = affine.apply affine_map<(x) -> (x + 1)>(%x)
      %v = memref.load %T[%next] : memref<9xf32>
      %again = memref.load %T[%next] : memref<9xf32>
      %w = arith.mulf %v, %again : f32
      memref.store %w, %B[%x] : memref<8xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    "nest.inline"(%first) : (!nest.space) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

func.func @seen_outside(%B: memref<8xf32>, %v: f32) {
  %c8 = arith.constant 8 : index
  "nest.schedule"() ({
    %first, %i = "nest.nest"(%c8) ({
    ^logic(%x: index):
      memref.store %v, %B[%x] : memref<8xf32>
      transform.yield
    }) : (index) -> (!nest.space, !nest.loop)
    // expected-error @+1 {{writes argument 0, which is not a TEMP array}}
    "nest.inline"(%first) : (!nest.space) -> ()
    transform.yield
  }) : () -> ()
  return
}
