// RUN: milliner-opt %s --upstream-to-linalg --upstream-to-es --split-input-file --verify-diagnostics | FileCheck %s

// The axes that must be equal share a name, and a start of zeros is not added.
// CHECK-LABEL: @product
// CHECK-SAME: shape = ["[[M:[^"]*]]", "[[K:[^"]*]]"]{{.*}}shape = ["[[K]]", 4]
// CHECK: %[[Y:.*]] = "es.matmul"
// CHECK-NEXT: return %[[Y]]
func.func @product(%a: tensor<?x?xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %0 = tensor.splat %zero[%m] : tensor<?x4xf32>
  %1 = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x4xf32>) outs(%0 : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// -----

// Between two convolutions the channels stay first.
// CHECK-LABEL: @convolutions
// CHECK: "es.conv"
// CHECK-NOT: "es.transpose"({{.*}}perm = [0, 2, 3, 1]
// CHECK: "es.conv"
// CHECK: "es.transpose"({{.*}}perm = [0, 2, 3, 1]
!x = tensor<1x6x6x2xf32>
func.func @convolutions(%x: !x, %w: tensor<2x3x3x2xf32>, %b: tensor<2xf32>) -> !x {
  %z = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.conv2d %x, %w, %b, %z, %z {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>} : (!x, tensor<2x3x3x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> !x
  %1 = tosa.clamp %0 {min_val = 0.0 : f32, max_val = 6.0 : f32} : (!x) -> !x
  %2 = tosa.conv2d %1, %w, %b, %z, %z {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>} : (!x, tensor<2x3x3x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> !x
  return %2 : !x
}

// -----

// CHECK-LABEL: @sizes
// CHECK: "es.require"() {message = "too short"
// CHECK-NOT: "es.where"
// CHECK: "es.slice"
func.func @sizes(%a: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c9 = arith.constant 9 : index
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %long = arith.cmpi sgt, %n, %c3 : index
  cf.assert %long, "too short"
  %half = affine.apply affine_map<(n) -> (n floordiv 2)>(%n)
  %few = arith.cmpi ult, %n, %c9 : index
  %less = arith.subi %n, %c3 : index
  %count = arith.select %few, %less, %half : index
  %0 = tensor.extract_slice %a[0][%count][1] : tensor<?xf32> to tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// Arithmetic on data is no formula.
// CHECK-LABEL: @data
// CHECK: "es.where"
// CHECK: "es.gather"
// CHECK: "es.concat"
func.func @data(%a: tensor<4xi32>, %i: index, %j: index, %c: i1) -> tensor<2xi32> {
  %below = arith.cmpi slt, %i, %j : index
  %both = arith.andi %below, %c : i1
  %k = arith.select %both, %i, %j : index
  %x = tensor.extract %a[%k] : tensor<4xi32>
  %y = arith.muli %x, %x : i32
  %0 = tensor.from_elements %x, %y : tensor<2xi32>
  return %0 : tensor<2xi32>
}

// -----

// CHECK-LABEL: @movement
// CHECK-DAG: "es.softmax"
// CHECK-DAG: "es.bitcast"
// CHECK-DAG: "es.reshape"
// CHECK-DAG: "es.concat"
// CHECK-DAG: "es.pad"({{.*}} {after = [2, 0], before = [1, 3], value = 1.0
func.func @movement(%a: tensor<2x3xf32>) -> (tensor<6xi32>, tensor<4x3xf32>, tensor<5x6xf32>) {
  %0 = linalg.softmax dimension(1) ins(%a : tensor<2x3xf32>) outs(%a : tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = tensor.bitcast %0 : tensor<2x3xf32> to tensor<2x3xi32>
  %2 = tensor.collapse_shape %1 [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %3 = tensor.concat dim(0) %a, %0 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %ones = arith.constant dense<1.0> : tensor<5x6xf32>
  %4 = tensor.insert_slice %a into %ones[1, 3][2, 3][1, 1] : tensor<2x3xf32> into tensor<5x6xf32>
  return %2, %3, %4 : tensor<6xi32>, tensor<4x3xf32>, tensor<5x6xf32>
}

// -----

// CHECK-LABEL: @broadcast
// CHECK-NOT: es.custom
// CHECK: "es.expand"
// CHECK: "es.add"
func.func @broadcast(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = tosa.add %a, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// None of these is an op of es, so each becomes a kernel.
// CHECK-LABEL: func.func private @tensor_pad_0(%arg0: memref<4xindex>, %arg1: memref<6xindex>)
// CHECK: func.func @kernels
// CHECK-DAG: kernel = "tensor_pad_0"
// CHECK-DAG: kernel = "tensor_insert_slice_0"
// CHECK-DAG: kernel = "tensor_extract_slice_0"
// CHECK-DAG: kernel = "scf_if_0"
!v = tensor<4xindex>
func.func @kernels(%a: !v, %c: i1, %d: tensor<?xindex>) -> (tensor<8xindex>, !v, !v) {
  %c0 = arith.constant 0 : index
  %0 = tensor.pad %a low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : !v to tensor<6xindex>
  %whole = tensor.concat dim(0) %a, %a : (!v, !v) -> tensor<8xindex>
  %1 = tensor.insert_slice %a into %whole[0][4][2] : !v into tensor<8xindex>
  %n = tensor.dim %d, %c0 : tensor<?xindex>
  %2 = tensor.extract_slice %0[0][4][%n] : tensor<6xindex> to !v
  %3 = scf.if %c -> !v {
    %s = arith.muli %a, %a : !v
    scf.yield %s : !v
  } else {
    scf.yield %2 : !v
  }
  return %1, %2, %3 : tensor<8xindex>, !v, !v
}

// -----

func.func @refused(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'gpu.barrier': this op is not supported}}
  gpu.barrier
  return %a : tensor<4xf32>
}

// -----

func.func @unranked(%a: tensor<4xf32>, %shape: tensor<?xindex>) -> tensor<*xf32> {
  // expected-error @below {{the rank of a tensor<*xf32> is not known}}
  %0 = tensor.reshape %a(%shape) : (tensor<4xf32>, tensor<?xindex>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @elided() -> tensor<4xf32> {
  // expected-error @below {{the file lacks this constant's data}}
  %0 = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %0 : tensor<4xf32>
}
