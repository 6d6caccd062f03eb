// RUN: milliner-opt %s --es-fuse --es-to-nest --nest-autoschedule --nest-apply-schedule \
// RUN:   --nest-sink-temporaries --nest-fill-caches --nest-check-plan --nest-collapse-loops --nest-specialize \
// RUN:   --nest-shrink-temporaries --verify-diagnostics | FileCheck %s

!heads = tensor<16x120x32xf32>
!mask = tensor<120xf32>

// One kernel and one parallel loop. Within a task, keys and values are packed, and of the
// 16x120x120 scores only six rows exist at a time.
// CHECK: func.func private @attention_
// CHECK-NOT: nest.temp
// CHECK: scf.for
// CHECK-DAG: "nest.temp"() {zeroed = false} : () -> memref<6x120xf32>
// CHECK-DAG: "nest.temp"() {zeroed = false} : () -> memref<6x16xf32>
// CHECK-DAG: "nest.temp"() {{.*}} : () -> memref<8x8x4x16xf32>
// CHECK-NOT: 120x120
// CHECK: nest.parallel
// CHECK-NEXT: return
// CHECK: func.func @attend
// CHECK: call @attention_
// CHECK-NEXT: return
module attributes {milliner.machine = {features = ["avx", "fma"], vector_bytes = 32}} {
func.func @attend(%q: !heads, %k: !heads, %v: !heads, %mask: !mask) -> !heads {
  %0 = "es.attention"(%q, %k, %v, %mask) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>, scale = 0.125} : (!heads, !heads, !heads, !mask) -> !heads
  return %0 : !heads
}
}
