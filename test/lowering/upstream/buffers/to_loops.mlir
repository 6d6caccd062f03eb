// RUN: milliner-opt %s --upstream-to-linalg --upstream-to-loops --split-input-file --verify-diagnostics | FileCheck %s

// One length serves all three arrays, and the result is computed in the caller's buffer.
// CHECK-LABEL: @sizes_and_results
// CHECK-SAME: (%[[N:.*]]: index, %{{.*}}: memref<?xf32>, %{{.*}}: memref<?xf32>, %[[Y:.*]]: memref<?xf32>)
// CHECK-NOT: temp
// CHECK: scf.for %[[I:.*]] = %c0 to %[[N]] step %c1
// CHECK: memref.store %{{.*}}, %[[Y]][%[[I]]]
// CHECK-NOT: scf.for
func.func @sizes_and_results(%a: memref<?xf32>, %b: memref<?xf32, strided<[?], offset: ?>>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %y = memref.alloc(%n) : memref<?xf32>
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32, strided<[?], offset: ?>>) outs(%y : memref<?xf32>)
  return %y : memref<?xf32>
}

// -----

// After an assertion the code runs on, so a subscript that it guards is checked too.
// CHECK-LABEL: @temporaries_and_checks
// CHECK: "nest.temp"
// CHECK: scf.for %{{.*}} = %c0 to %c4 step %c1
// CHECK: {nest.independent}
// CHECK-COUNT-2: "nest.require"
// CHECK-NOT: dealloc
func.func @temporaries_and_checks(%a: memref<9xf32>, %i: index) -> f32 {
  %c9 = arith.constant 9 : index
  %t = memref.alloc() : memref<9xf32>
  memref.copy %a, %t : memref<9xf32> to memref<9xf32>
  affine.parallel (%j) = (1) to (9) step (2) {
    %x = affine.load %a[%j - 1] : memref<9xf32>
    affine.store %x, %t[%j] : memref<9xf32>
  }
  %fits = arith.cmpi ult, %i, %c9 : index
  cf.assert %fits, "out of range"
  %y = memref.load %t[%i] : memref<9xf32>
  memref.dealloc %t : memref<9xf32>
  return %y : f32
}

// -----

// CHECK-LABEL: @outlives_its_block
// CHECK: memref.alloc
func.func @outlives_its_block(%a: memref<f32>, %c: i1) -> f32 {
  %0 = scf.if %c -> memref<f32> {
    %t = memref.alloc() : memref<f32>
    memref.copy %a, %t : memref<f32> to memref<f32>
    scf.yield %t : memref<f32>
  } else {
    scf.yield %a : memref<f32>
  }
  %y = memref.load %0[] : memref<f32>
  return %y : f32
}

// -----

// CHECK-LABEL: @powers
// CHECK-NOT: powi
// CHECK: math.powf
// CHECK-NOT: powi
func.func @powers(%x: f32, %n: i8) -> f32 {
  %m = math.ipowi %n, %n : i8
  %y = math.fpowi %x, %m : f32, i8
  return %y : f32
}

// CHECK-LABEL: @usual_power
// CHECK: math.fpowi
func.func @usual_power(%x: f32, %n: i32) -> f32 {
  %y = math.fpowi %x, %n : f32, i32
  return %y : f32
}
