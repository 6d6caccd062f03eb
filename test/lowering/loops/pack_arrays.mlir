// RUN: milliner-opt %s --nest-pack-arrays --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @read_by_columns(
// CHECK: %[[PACKED:.*]] = "nest.constant"() {value = dense<{{.}}[1, 4], [2, 5], [3, 6]]>
// CHECK: scf.for %[[J:.*]] = %c0 to %c3
// CHECK: scf.for %[[I:.*]] = %c0 to %c2
// CHECK: memref.load %[[PACKED]][%[[J]], %[[I]]]
func.func @read_by_columns(%out: memref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %B = "nest.constant"() {value = dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>} : () -> memref<2x3xi32>
  "nest.cached"(%B) ({
    scf.for %j = %c0 to %c3 step %c1 {
      scf.for %i = %c0 to %c2 step %c1 {
        %v = memref.load %B[%i, %j] : memref<2x3xi32>
        memref.store %v, %out[] : memref<i32>
      }
    }
    transform.yield
  }) {request = {}, packed = true} : (memref<2x3xi32>) -> ()
  return
}

// -----

func.func @written(%A: memref<f32>, %v: f32) {
  // expected-warning @+1 {{the logic must only read it}}
  "nest.cached"(%A) ({
    memref.store %v, %A[] : memref<f32>
    transform.yield
  }) {request = {}, packed = true} : (memref<f32>) -> ()
  return
}

// -----

// CHECK-LABEL: @only_cached(
// CHECK-NEXT: "nest.cached"
func.func @only_cached(%A: memref<f32>, %out: memref<f32>) {
  "nest.cached"(%A) ({
    %v = memref.load %A[] : memref<f32>
    memref.store %v, %out[] : memref<f32>
    transform.yield
  }) {request = {}} : (memref<f32>) -> ()
  return
}
