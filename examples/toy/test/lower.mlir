// RUN: python %S/../toy.py %S/../ledger.toy > %t
// RUN: milliner-opt %t --load-pass-plugin=%S/../toy.py --toy | FileCheck %s --check-prefix=TOY
// RUN: milliner-opt %t --load-pass-plugin=%S/../toy.py --upstream --es-define-kernels | FileCheck %s

// TOY: %[[PRODUCT:.*]] = linalg.matmul
// TOY: %[[SCALED:.*]] = "toy.scale"(%[[PRODUCT]]) {by = 1.5
// TOY: "toy.running"(%[[SCALED]])

// CHECK-NOT: "toy.
// CHECK: "es.matmul"
// CHECK: "es.mul"
// CHECK: "es.custom"
// CHECK: "nest.nest"
