// Preloaded into a compiler. It pauses the compiler when that opens the marker or has read
// to the end of the stream, and forks it once for each request. snapshot.go is the other end.
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LISTENER = 3, JOURNAL, FOLDER, LIBRARY };
enum { SENT_DIR, SENT_FOLDER, SENT_STDOUT, SENT_STDERR, SENT_COUNT };
#define IN_FOLDER "/proc/self/fd/5/"
#define OWN_PREFIX "hipbuild-snapshot-"
#define MARKER OWN_PREFIX "pause"
#define SLOT "hipbuildslot"
#define TICK_MS 500
#define MAX_SLOT_COPIES 256

static FILE *journal; // until the pause
static int requester = -1, early_stdout = -1, stream = -1;
static int has_overlays;
static const char *stream_path;
static char *slot_copies[MAX_SLOT_COPIES];
static int slot_count;

static int plain_stat(const char *path, struct stat *st) { return syscall(SYS_newfstatat, AT_FDCWD, path, st, 0); }

static int is_ours(const char *path) { return !strncmp(path, IN_FOLDER, strlen(IN_FOLDER)); }

static long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

// A build tool waits for its pipes and job slots to be closed, so none may stay open here.
__attribute__((constructor)) static void begin(void) {
  DIR *open_files = opendir("/proc/self/fd");
  if (!open_files) _exit(1);
  for (struct dirent *entry; (entry = readdir(open_files));)
    if (atoi(entry->d_name) > LIBRARY && atoi(entry->d_name) != dirfd(open_files)) close(atoi(entry->d_name));
  closedir(open_files);
  if (!(journal = fdopen(JOURNAL, "w"))) _exit(1);
  stream_path = getenv("HIPBUILD_PAUSED_STREAM");
}

static void report_exit(int status, void *unused) {
  struct rusage usage;
  fflush(NULL);
  getrusage(RUSAGE_SELF, &usage);
  fcntl(requester, F_SETFL, 0);
  long microseconds = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000L + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
  dprintf(requester, "%d %ld %ld\n", status, usage.ru_maxrss, microseconds);
}

static int repeat_stdout(void) {
  off_t at = 0;
  ssize_t length = 0;
  while (early_stdout >= 0 && (length = sendfile(1, early_stdout, &at, 1 << 30)) > 0) {}
  return !length;
}

// The compiler may have mapped a blank main file, which it has not begun to read.
static int replace_main_file(void) {
  int text = syscall(SYS_openat, FOLDER, "main", O_RDONLY);
  if (text < 0) return errno == ENOENT;
  char line[8192];
  unsigned long from = 0, to = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (maps && fgets(line, sizeof line, maps) && !(strstr(line, "/" OWN_PREFIX "main") && sscanf(line, "%lx-%lx", &from, &to) == 2)) {}
  if (maps) fclose(maps);
  return from && mmap((void *)from, to - from, PROT_READ, MAP_PRIVATE | MAP_FIXED, text, 0) != MAP_FAILED && !close(text);
}

// A slot is SLOT, a digit, and SLOT again and again. Only whole ones count, so that a name
// which the compiler has already derived from one stays as it is, and shows in the output.
static int is_slot(const char *text, const char *end, long size) {
  if (end - text <= size || text[size] || (unsigned char)(text[strlen(SLOT)] - '0') > 9) return 0;
  for (long at = 0; at < size - (long)strlen(SLOT) - 1; at++)
    if (text[strlen(SLOT) + 1 + at] != SLOT[at % strlen(SLOT)]) return 0;
  return 1;
}

static void find_slots(long size) {
  char line[8192], rights[8];
  if (!size) return;
  unsigned long from, to;
  FILE *maps = fopen("/proc/self/maps", "r");
  if (!maps) _exit(1);
  while (fgets(line, sizeof line, maps)) {
    if (sscanf(line, "%lx-%lx %7s", &from, &to, rights) != 3 || strcmp(rights, "rw-p")) continue;
    for (char *at = (char *)from; (at = memmem(at, (char *)to - at, SLOT, strlen(SLOT))); at++) {
      // The stack below this frame holds only what is dead.
      if (!is_slot(at, (char *)to, size) || (strstr(line, "[stack]") && at < line)) continue;
      if (slot_count == MAX_SLOT_COPIES) _exit(1);
      slot_copies[slot_count++] = at;
    }
  }
  fclose(maps);
}

// The file has a value for each slot, padded to one more than the slots' size. A copy in freed memory may be gone by now.
static int fill_slots(long size) {
  if (!size) return 1;
  int values = syscall(SYS_openat, FOLDER, "slots", O_RDONLY);
  for (int i = 0; i < slot_count; i++) {
    char *copy = slot_copies[i], value[size + 1];
    if (!is_slot(copy, copy + size + 1, size)) continue;
    if (pread(values, value, size + 1, (copy[strlen(SLOT)] - '0') * (size + 1)) != size + 1) return 0;
    strcpy(copy, value);
  }
  return !close(values);
}

static void resume(int connection) {
  close(LISTENER);
  signal(SIGCHLD, SIG_DFL);
  int sent[SENT_COUNT];
  char overlays;
  union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof sent)]; } control;
  struct iovec data = {&overlays, 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (recvmsg(connection, &message, 0) != 1 || message.msg_controllen != sizeof control) _exit(1);
  memcpy(sent, CMSG_DATA(&control.header), sizeof sent);
  if (write(connection, " ", 1) != 1) _exit(1); // the requester waits only so long for this sign of life

  // The kernel ends this copy when the requester hangs up, or dies.
  requester = connection;
  struct pollfd gone = {connection, POLLIN, 0};
  if (fcntl(connection, F_SETOWN, getpid()) || fcntl(connection, F_SETSIG, SIGKILL) || fcntl(connection, F_SETFL, O_ASYNC) || poll(&gone, 1, 0)) _exit(1);

  if (fchdir(sent[SENT_DIR]) || dup2(sent[SENT_FOLDER], FOLDER) < 0 || dup2(sent[SENT_STDOUT], 1) < 0 || dup2(sent[SENT_STDERR], 2) < 0) _exit(1);
  for (int i = 0; i < SENT_COUNT; i++) close(sent[i]);
  has_overlays = overlays;
  if (!fill_slots(setting("HIPBUILD_PAUSED_SLOT_SIZE")) || !replace_main_file() || !repeat_stdout()) _exit(1);
  on_exit(report_exit, NULL);
}

// Returns only in a forked copy.
static void serve(void) {
  const char *socket_path = getenv("HIPBUILD_PAUSED_SOCKET");
  long idle_limit = setting("HIPBUILD_PAUSED_IDLE"), owner = setting("HIPBUILD_PAUSED_OWNER");
  struct stat bound, now;
  find_slots(setting("HIPBUILD_PAUSED_SLOT_SIZE"));
  if (setting("HIPBUILD_PAUSED_STDOUT") && (early_stdout = dup(1)) < 0) _exit(1);
  int nowhere = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
  if (!socket_path || plain_stat(socket_path, &bound) || chdir("/") || dup2(nowhere, 1) < 0 || dup2(nowhere, 2) < 0) _exit(1);
  close(nowhere);
  // A last, empty record tells a pause from an exit. If nobody reads it, SIGPIPE ends this process.
  fputc(0, journal);
  if (fclose(journal)) _exit(1);
  journal = NULL;
  signal(SIGCHLD, SIG_IGN);
  for (time_t used = time(NULL); time(NULL) - used <= idle_limit;) {
    struct pollfd waiting = {LISTENER, POLLIN, 0};
    int ready = poll(&waiting, 1, TICK_MS);
    if (plain_stat(socket_path, &now) || now.st_ino != bound.st_ino || (owner && kill(owner, 0))) break;
    int connection = ready > 0 ? accept(LISTENER, NULL, NULL) : -1;
    if (connection < 0) continue;
    struct ucred peer;
    socklen_t size = sizeof peer;
    char request;
    // Who only asks whether this process lives sends nothing, and does not keep it alive.
    if (!getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid() && recv(connection, &request, 1, MSG_PEEK) == 1) {
      used = time(NULL);
      if (fork() == 0) return resume(connection);
    }
    close(connection);
  }
  _exit(0);
}

// Files of ours lie in FOLDER, whatever folder the compiler expects them in.
static const char *redirect(const char *path, char *buffer, size_t size) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  struct stat st;
  if (!strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX))) {
    snprintf(buffer, size, IN_FOLDER "%s", name);
    return buffer;
  }
  if (has_overlays && !plain_stat(path, &st)) {
    snprintf(buffer, size, IN_FOLDER "overlay-%lu-%lu", (unsigned long)st.st_dev, (unsigned long)st.st_ino);
    if (!plain_stat(buffer, &st)) return buffer;
  }
  return path;
}

static void note(const char *path, const struct stat *found) {
  int error = errno;
  if (journal && !is_ours(path)) fprintf(journal, "%lu %s%c", found ? (unsigned long)found->st_ino : 0, path, 0);
  errno = error;
}

static int observed_stat(const char *path, void *st) {
  char buffer[512];
  path = redirect(path, buffer, sizeof buffer);
  int failed = plain_stat(path, st);
  note(path, failed ? NULL : st);
  return failed;
}

static int observed_open(const char *path, int flags, va_list rest) {
  char buffer[512];
  path = redirect(path, buffer, sizeof buffer);
  if (journal && !strcmp(path, IN_FOLDER MARKER)) {
    serve();
    return syscall(SYS_openat, FOLDER, "marker", O_RDONLY);
  }
  int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  if (stream_path) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
  int file = syscall(SYS_openat, AT_FDCWD, path, flags | O_NONBLOCK, mode);
  struct stat st;
  int found = file >= 0 && !syscall(SYS_fstat, file, &st);
  // A pipe or a device in place of a header is for the plain run to refuse.
  if (found && !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode) && strcmp(path, "/dev/null") && strcmp(path, "/dev/urandom")) _exit(1);
  note(path, found ? &st : NULL);
  // Ours are deleted at the pause. The compiler knows files by inode, so no other file may get theirs.
  if (journal && file >= 0 && is_ours(path) && dup(file) < 0) _exit(1);
  return file;
}

// Until the pause the stream's file holds only the start that sources share. A fork reads on in its own, whole one.
static void pause_stream(void) {
  off_t shared = lseek(stream, 0, SEEK_CUR);
  serve();
  if ((stream = syscall(SYS_openat, AT_FDCWD, stream_path, O_RDONLY)) < 0 || lseek(stream, shared, SEEK_SET) != shared) _exit(1);
}

static ssize_t read_stream(void *unused, char *buffer, size_t size) {
  ssize_t length = read(stream, buffer, size);
  if (length || !journal) return length;
  pause_stream();
  return read(stream, buffer, size);
}

static int seek_stream(void *unused, off64_t *offset, int whence) { return (*offset = lseek(stream, *offset, whence)) < 0 ? -1 : 0; }

static FILE *open_stream(const char *path, const char *mode) {
  if (stream < 0 && stream_path && !strcmp(path, stream_path)) {
    stream = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
    return fopencookie(NULL, mode, (cookie_io_functions_t){.read = read_stream, .seek = seek_stream});
  }
  // cicc asks for the module's ID as soon as a header's name needs it, and that file is the source's own.
  if (journal && stream >= 0 && is_ours(path)) pause_stream();
  return ((FILE *(*)(const char *, const char *))dlsym(RTLD_NEXT, "fopen64"))(path, mode);
}
FILE *fopen(const char *path, const char *mode) { return open_stream(path, mode); }
FILE *fopen64(const char *path, const char *mode) { return open_stream(path, mode); }

// GCC opens a system header by its real path where that is shorter, so the links on the way would go unseen.
char *realpath(const char *path, char *resolved) {
  struct stat st;
  if (journal && path) observed_stat(path, &st);
  return ((char *(*)(const char *, char *))dlsym(RTLD_NEXT, "realpath"))(path, resolved);
}
char *__realpath_chk(const char *path, char *resolved, size_t size) { return realpath(path, resolved); }
char *canonicalize_file_name(const char *path) { return realpath(path, NULL); }

// Which of these names a compiler calls depends on the C library that it was built against.
#define OPEN(name)                              \
  int name(const char *path, int flags, ...) {  \
    va_list rest;                               \
    va_start(rest, flags);                      \
    int file = observed_open(path, flags, rest); \
    va_end(rest);                               \
    return file;                                \
  }
OPEN(open)
OPEN(open64)
int new_stat(const char *path, void *st) __asm__("stat");
int new_stat(const char *path, void *st) { return observed_stat(path, st); }
int new_stat64(const char *path, void *st) __asm__("stat64");
int new_stat64(const char *path, void *st) { return observed_stat(path, st); }
int old_stat(int version, const char *path, void *st) __asm__("__xstat");
int old_stat(int version, const char *path, void *st) { return observed_stat(path, st); }
int old_stat64(int version, const char *path, void *st) __asm__("__xstat64");
int old_stat64(int version, const char *path, void *st) { return observed_stat(path, st); }
