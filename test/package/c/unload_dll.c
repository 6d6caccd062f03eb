// Windows: workers leave when idle and come back for the next call; the DLL goes after they do.

void *LoadLibraryA(const char *);
void *GetModuleHandleA(const char *);
int (*GetProcAddress(void *, const char *))(const float *, float *);
int FreeLibrary(void *);
void Sleep(unsigned);
void exit(int);

int _fltused;
static float x[1000], y[1000];

static void call(void *library) {
  y[999] = 0;
  if (GetProcAddress(library, "f")(x, y) != 0 || y[999] != 1) exit(1);
}

void start(void) {
  void *library = LoadLibraryA("pack.dll");
  call(library);
  Sleep(1200);
  call(library);
  FreeLibrary(library);
  for (int tries = 0; GetModuleHandleA("pack.dll"); tries++) {
    if (tries == 3000) exit(2);
    Sleep(10);
  }
  call(LoadLibraryA("pack.dll"));
  exit(0);
}
