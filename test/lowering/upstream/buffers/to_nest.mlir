// RUN: milliner-opt %s --upstream --split-input-file | FileCheck %s

// The two carried sums share a cell, which gains an axis when the outer loop is distributed.
// CHECK-LABEL: @distributed
// CHECK: "nest.temp"{{.*}} -> memref<8xf32>
// CHECK-NOT: "nest.temp"
// CHECK: "nest.nest"(%c8)
// CHECK: "nest.nest"(%c8, %c3, %c5)
// CHECK: "nest.nest"(%c8)
// CHECK: "nest.auto"(%{{.*}}, %{{.*}}, %{{.*}})
// CHECK-NOT: scf.for
func.func @distributed(%a: memref<8x3x5xf32>, %y: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    %s = affine.for %j = 0 to 3 iter_args(%outer = %zero) -> f32 {
      %t = affine.for %k = 0 to 5 iter_args(%inner = %outer) -> f32 {
        %0 = affine.load %a[%i, %j, %k] : memref<8x3x5xf32>
        %1 = arith.addf %inner, %0 : f32
        affine.yield %1 : f32
      }
      affine.yield %t : f32
    }
    affine.store %s, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// The rows of a triangle go to the threads, unless each needs the last.
// CHECK-LABEL: @triangles
// CHECK: scf.for
// CHECK: "nest.auto"({{.*}}threads = 1
// CHECK: nest.parallel
// CHECK: scf.for
// CHECK-NOT: threads = 1
// CHECK-NOT: nest.parallel
func.func @triangles(%a: memref<900x900xf32>) {
  affine.for %i = 1 to 900 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %0 = affine.load %a[%j, %i] : memref<900x900xf32>
      affine.store %0, %a[%i, %j] : memref<900x900xf32>
    }
  }
  affine.for %i = 1 to 900 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %0 = affine.load %a[%i - 1, %j] : memref<900x900xf32>
      affine.store %0, %a[%i, %j] : memref<900x900xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @vectors_stay
// CHECK-NOT: nest.nest
// CHECK: scf.for
func.func @vectors_stay(%a: memref<64xf32>) {
  affine.for %i = 0 to 56 step 8 {
    %0 = affine.vector_load %a[%i + 1] : memref<64xf32>, vector<8xf32>
    affine.vector_store %0, %a[%i] : memref<64xf32>, vector<8xf32>
  }
  return
}
