// RUN: milliner-opt %s --nest-shrink-temporaries --cse | FileCheck %s

// CHECK-LABEL: @one_row(
// CHECK: %[[ROW:.*]] = "nest.temp"() {zeroed = false} : () -> memref<8xf32>
// CHECK: scf.for %[[Z:.*]] = %c0 to %c8
// CHECK-NEXT: memref.store %cst, %[[ROW]][%[[Z]]]
// CHECK-NEXT: } {nest.independent, nest.vectorize}
// CHECK: scf.for %[[J:.*]] = %c0 to %c8
// CHECK-NEXT: memref.load %[[ROW]][%[[J]]]
func.func @one_row(%A: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %t = "nest.temp"() {zeroed = true} : () -> memref<8x1000xf32>
    scf.for %j = %c0 to %c8 step %c1 {
      %v = memref.load %t[%i, %j] : memref<8x1000xf32>
      memref.store %v, %A[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// CHECK-LABEL: @passed_to_a_call(
// CHECK-NEXT: "nest.temp"() : () -> memref<8x1000xf32>
func.func private @use(memref<8x1000xf32>)
func.func @passed_to_a_call() {
  %t = "nest.temp"() : () -> memref<8x1000xf32>
  func.call @use(%t) : (memref<8x1000xf32>) -> ()
  return
}
