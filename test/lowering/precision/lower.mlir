// RUN: milliner-opt %s --es-lower-precision='precision=int8 keep=sec*' | FileCheck %s --check-prefixes=CHECK,INT8
// RUN: milliner-opt %s --es-lower-precision='precision=int4 keep=second' | FileCheck %s --check-prefixes=CHECK,INT4
// RUN: milliner-opt %s --es-lower-precision='precision=bfloat16 keep=second' | FileCheck %s --check-prefixes=CHECK,HALF

!rows = tensor<3x64xf32>
!weights = tensor<64x64xf32>

// CHECK-LABEL: @layers(
// INT8: %[[CODES:.*]] = "es.quantize"(%arg0, %[[SCALE:[0-9]*]], {{.*}} -> tensor<3x64xi8>
// INT8: %[[X:.*]] = "es.dequantize"(%[[CODES]], %[[SCALE]])
// INT8: %[[W:.*]] = "es.dequantize"({{.*}} : (tensor<64x64xi8>, tensor<1x64xf32>)
// INT4: "es.quantize"({{.*}} -> tensor<3x2x32xi8>
// INT4: %[[X:.*]] = "es.reshape"({{.*}} -> tensor<3x64xf32>
// INT4: "es.unpack"({{.*}} : (tensor<64x2x16xui8>)
// INT4: "es.dequantize"({{.*}} : (tensor<64x2x32xui8>, tensor<64x2x1xf32>, tensor<ui8>)
// INT4: %[[W:.*]] = "es.transpose"
// HALF: %[[X:.*]] = "es.dequantize"({{.*}} : (tensor<3x64xbf16>, tensor<f32>)
// HALF: %[[W:.*]] = "es.dequantize"({{.*}} : (tensor<64x64xbf16>, tensor<f32>)
// CHECK-NEXT: %[[Y:.*]] = "es.matmul"(%[[X]], %[[W]])
// CHECK-NEXT: "es.matmul"(%[[Y]], %{{.*}})
// CHECK-NEXT: "es.matmul"(%{{.*}}, %arg1)
// CHECK-NEXT: return
func.func @layers(%x: !rows, %given: !weights) -> !rows {
  %w = "es.constant"() {value = dense<0.5> : !weights} : () -> !weights
  %0 = "es.matmul"(%x, %w) : (!rows, !weights) -> !rows loc("first")
  %1 = "es.matmul"(%0, %w) : (!rows, !weights) -> !rows loc("second")
  %2 = "es.matmul"(%1, %given) : (!rows, !weights) -> !rows
  return %2 : !rows
}
