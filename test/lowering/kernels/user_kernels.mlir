// RUN: milliner-opt %s --load-pass-plugin=%S/Inputs/kernels.py --es-define-kernels | FileCheck %s
// RUN: milliner-opt %s --load-pass-plugin=%S/Inputs/kernels.py --es-define-kernels --es-fuse --es-to-nest | FileCheck %s --check-prefix=NEST

// Reverse fills its output, so it fuses. Total adds to its own, which is cleared first.
// CHECK: "es.custom"{{.*}} {fuses = true, kernel = "Reverse_
// CHECK: "es.custom"{{.*}} {kernel = "Total_
// CHECK: func.func private @Reverse_
// CHECK: func.func private @Total_
// CHECK: "nest.vectorize"
// CHECK: arith.addf

// NEST: func.func private @Reverse_
// NEST: memref.load
// NEST: arith.negf
// NEST: memref.store
// NEST-LABEL: @both(
// NEST: call @Reverse_
// NEST: call @Total_
// NEST-NOT: @Reverse_
!t = tensor<4xf32>
func.func @both(%x: !t) -> tensor<1xf32> {
  %0 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
  %1 = "es.custom"(%0) {prototype = "REG_OP(Reverse).INPUT(x, {}).OUTPUT(y, {}).OP_END_FACTORY_REG(Reverse)", settings = {}} : (tuple<!t>) -> !t
  %2 = "es.neg"(%1) : (!t) -> !t
  %3 = builtin.unrealized_conversion_cast %2 : !t to tuple<!t>
  %4 = "es.custom"(%3) {prototype = "REG_OP(Total).INPUT(x, {}).OUTPUT(y, {}).OP_END_FACTORY_REG(Total)", settings = {}} : (tuple<!t>) -> tensor<1xf32>
  return %4 : tensor<1xf32>
}
