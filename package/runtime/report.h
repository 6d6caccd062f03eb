// Messages to standard error. Each is written at once, so that threads do not mix their lines.

struct message {
  char text[2048];
  size_t size;
};

__attribute__((format(printf, 2, 3))) static void append(struct message *message,
                                                         const char *format, ...) {
  size_t room = sizeof message->text - message->size;
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(message->text + message->size, room, format, arguments);
  va_end(arguments);
  if (size > 0) message->size += (size_t)size < room ? (size_t)size : room - 1;
}

__attribute__((format(printf, 1, 2))) void milliner_complain(const char *format, ...) {
  struct message message;
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(message.text, sizeof message.text, format, arguments);
  va_end(arguments);
  if (size > 0 && (size_t)size < sizeof message.text) write_error(message.text, (size_t)size);
}

// A function that returns no status has no other way to fail. The codes are those of `Status`.
_Noreturn void milliner_abort(const char *function, int32_t status) {
  milliner_complain("milliner: %.1000s: %s\n", function,
                    status == 1   ? "an index is out of range"
                    : status == 2 ? "out of memory"
                    : status == 7 ? "the file of weights is missing, cut short or of another build"
                                  : "this CPU lacks instructions that the package was built for");
  abort();
}
