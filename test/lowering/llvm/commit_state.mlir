// RUN: milliner-opt %s --llvm-commit-state | FileCheck %s

// CHECK-LABEL: @f(
// CHECK: %[[WELL:.*]] = "nest.is_well"
// CHECK-NEXT: scf.if %[[WELL]] {
// CHECK: memref.dim %arg1
// CHECK: memref.dim %arg0
// CHECK: call @milliner_copy_rows(
// CHECK-NOT: nest.commit
func.func @f(%buffer: memref<?xf32>, %part: memref<?xf32>, %rows: index) {
  "nest.commit"(%buffer, %part, %rows) : (memref<?xf32>, memref<?xf32>, index) -> ()
  return
}

// CHECK-LABEL: @undoes(
// CHECK: %[[WELL:.*]] = "nest.is_well"
// CHECK: %[[FAILED:.*]] = arith.cmpi eq, %[[WELL]], %false
// CHECK-NEXT: scf.if %[[FAILED]] {
// CHECK: call @milliner_restore_rows(
// CHECK-NOT: nest.restore
func.func @undoes(%indices: memref<2xi64>, %old: memref<8xf32>, %part: memref<?xf32>) {
  "nest.restore"(%indices, %old, %part) : (memref<2xi64>, memref<8xf32>, memref<?xf32>) -> ()
  return
}
