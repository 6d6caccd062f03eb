// RUN: milliner-opt %s --nest-apply-tuning | FileCheck %s

// CHECK: func.func private @tuned() attributes {nest.chosen = {chunk = 64 : i64}}
func.func private @tuned()
// CHECK-NEXT: func.func private @untuned(){{$}}
func.func private @untuned()
// CHECK-NEXT: func.func private @uncalled(){{$}}
func.func private @uncalled()

// CHECK-NEXT: func.func @graph() {
func.func @graph() attributes {milliner.tuning = {
    tuned = {chunk = 64}, uncalled = {chunk = 32}, absent = {unroll = 2}}} {
  func.call @tuned() : () -> ()
  func.call @untuned() : () -> ()
  return
}
