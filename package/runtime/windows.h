// What the runtime needs of Windows. `package/sysroot.py` reads each IMPORT for the linker.
//
// A DLL cannot wait for threads while it is being unloaded. So each worker holds a reference to
// the DLL, and leaves when it has long been idle; the last to leave unloads it.

struct gate {
  void *lock, *condition;
};

typedef void *thread_handle;

#define IMPORT __declspec(dllimport)
IMPORT void *CreateThread(void *, size_t, uint32_t (*)(void *), void *, uint32_t, uint32_t *);
IMPORT int CloseHandle(void *);
IMPORT int GetModuleHandleExA(uint32_t, const void *, void **);
IMPORT int FreeLibrary(void *);
IMPORT _Noreturn void FreeLibraryAndExitThread(void *, uint32_t);
IMPORT void AcquireSRWLockExclusive(void *);
IMPORT void ReleaseSRWLockExclusive(void *);
IMPORT int SleepConditionVariableSRW(void *, void *, uint32_t, uint32_t);
IMPORT void WakeConditionVariable(void *);
IMPORT uint32_t GetCurrentThreadId(void);
IMPORT int SwitchToThread(void);
IMPORT int QueryPerformanceCounter(int64_t *);
IMPORT int QueryPerformanceFrequency(int64_t *);
IMPORT void *GetCurrentProcess(void);
IMPORT int GetProcessAffinityMask(void *, uint64_t *, uint64_t *);
IMPORT void *GetStdHandle(uint32_t);
IMPORT int WriteFile(void *, const void *, uint32_t, uint32_t *, void *);
IMPORT void *LoadLibraryA(const char *);
IMPORT void *GetProcAddress(void *, const char *);
int atexit(void (*)(void));

enum { IDLE_MILLISECONDS = 1000, MODULE_FROM_ADDRESS = 4, STD_ERROR_HANDLE = -12 };

static void unload(void);
static void work(void *worker);

#ifdef MILLINER_DLL

int milliner_dll_main(void *module, uint32_t reason, void *process_is_ending) {
  enum { DLL_PROCESS_DETACH = 0 };
  (void)module;
  if (reason == DLL_PROCESS_DETACH && !process_is_ending) unload();
  return 1;
}

static void expect_unload(void) {}

#else

static void expect_unload(void) {
  static atomic_bool registered;
  if (!atomic_exchange(&registered, true)) atexit(unload);
}

#endif

static int process_id(void) { return 1; }  // There is no fork to notice.
static uintptr_t thread_id(void) { return GetCurrentThreadId(); }
static void yield_processor(void) { SwitchToThread(); }

static void write_error(const char *text, size_t size) {
  uint32_t written;
  WriteFile(GetStdHandle((uint32_t)STD_ERROR_HANDLE), text, (uint32_t)size, &written, NULL);
}

// Windows's C libraries share no function for this, and a static link may be with any of them.
static int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
  enum { AS_IN_C99 = 2 };
  void *library = LoadLibraryA("ucrtbase.dll");
  int (*print)(uint64_t, char *, size_t, const char *, void *, va_list) =
      library ? GetProcAddress(library, "__stdio_common_vsprintf") : NULL;
  return print ? print(AS_IN_C99, text, size, format, NULL, arguments) : 0;
}

int64_t milliner_nanoseconds(void) {
  int64_t ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
}

static void gate_init(struct gate *gate) { gate->lock = gate->condition = NULL; }
static void gate_lock(struct gate *gate) { AcquireSRWLockExclusive(&gate->lock); }
static void gate_unlock(struct gate *gate) { ReleaseSRWLockExclusive(&gate->lock); }
static void gate_signal(struct gate *gate) { WakeConditionVariable(&gate->condition); }

// False if the thread has waited so long that it should leave.
static bool gate_wait(struct gate *gate) {
  return SleepConditionVariableSRW(&gate->condition, &gate->lock, IDLE_MILLISECONDS, 0);
}

static void *_Atomic this_module;

static uint32_t thread_main(void *worker) {
  work(worker);
  FreeLibraryAndExitThread(this_module, 0);
}

static bool thread_start(thread_handle *thread, void *worker) {
  void *module;
  if (!GetModuleHandleExA(MODULE_FROM_ADDRESS, (const void *)&this_module, &module)) return false;
  this_module = module;
  *thread = CreateThread(NULL, 0, thread_main, worker, 0, NULL);
  if (*thread)
    CloseHandle(*thread);
  else
    FreeLibrary(module);
  return *thread != NULL;
}

static void thread_join(thread_handle thread) { (void)thread; }

int _fltused;  // Every object that uses floating point refers to this.

// Touches each page of a new frame of %rax bytes, since Windows grows a stack a page at a time.
__attribute__((naked)) void __chkstk(void) {
  __asm__("  push %rcx\n"
          "  push %rax\n"
          "  lea 24(%rsp), %rcx\n"
          "1:cmp $4096, %rax\n"
          "  jb 2f\n"
          "  sub $4096, %rcx\n"
          "  test %rcx, (%rcx)\n"
          "  sub $4096, %rax\n"
          "  jmp 1b\n"
          "2:sub %rax, %rcx\n"
          "  test %rcx, (%rcx)\n"
          "  pop %rax\n"
          "  pop %rcx\n"
          "  ret");
}
