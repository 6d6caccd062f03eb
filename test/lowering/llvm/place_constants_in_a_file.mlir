// RUN: rm -rf %t && mkdir -p %t/constants && cp %s %t/in.mlir
// RUN: printf abcdefghijklmnop > %t/constants/w.bin
// RUN: milliner-opt %t/in.mlir --llvm-place-constants | FileCheck %s

// With external weights the global is an offset, and the runtime is asked before any loop.
// CHECK: llvm.mlir.global external hidden constant @milliner_constant_w()
// CHECK-SAME: !llvm.array<8 x i8>
// CHECK: %[[OFFSET:.*]] = llvm.mlir.addressof @milliner_constant_w
// CHECK-NEXT: call @milliner_weights_at(%[[OFFSET]])
// CHECK: scf.for
module attributes {milliner.external_weights} {
  func.func @f(%y: memref<16xi8>, %start: index, %stop: index, %step: index) {
    scf.for %i = %start to %stop step %step {
      %w = "nest.constant"() {value = "w"} : () -> memref<16xi8>
      %each = memref.load %w[%i] : memref<16xi8>
      memref.store %each, %y[%i] : memref<16xi8>
    }
    return
  }
}
