/* Part of <hipbuild/jit.h>: the library of variants made on demand. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <utime.h>

#include "index.h"

#ifndef __cplusplus
extern char **environ;
#endif

/* One lookup. */
typedef struct hipbuild_lookup_ {
  const hipbuild_jit_request *request;
  const char *target_id;
  char processor[32], units[16];
  int is_nvidia;
  hipbuild_index_ index;
  char wanted[1024]; /* every parameter */
  hipbuild_jit_variant *out;
} hipbuild_lookup_;

static inline int hipbuild_is_trusted_(const struct stat *info) { return !(info->st_mode & 022) && (info->st_uid == 0 || info->st_uid == geteuid()); }

static inline int hipbuild_library_dir_(char *dir, size_t size, hipbuild_jit_variant *out) {
  const char *named = hipbuild_or_empty_(getenv("HIPBUILD_JIT_DIR"));
  const char *caches = hipbuild_or_empty_(getenv("XDG_CACHE_HOME"));
  const char *home = hipbuild_or_empty_(getenv("HOME"));
  struct stat info;
  *dir = 0;
  if (!(*named    ? hipbuild_append_(dir, size, "%s", named)
        : *caches ? hipbuild_append_(dir, size, "%s/hipbuild-jit", caches)
                  : *home && hipbuild_append_(dir, size, "%s/.cache/hipbuild-jit", home))) {
    HIPBUILD_FORMAT_(out->error, "there is no place for the JIT library; set HIPBUILD_JIT_DIR");
    return 0;
  }
  if (!stat(dir, &info) && !hipbuild_is_trusted_(&info)) {
    HIPBUILD_FORMAT_(out->error, "the JIT library %s is refused, since others can write to it", dir);
    return 0;
  }
  return 1;
}

/* Marks a variant as in use first, so that pruning spares it until it is loaded. */
static inline int hipbuild_use_(const char *path) {
  struct stat info;
  utime(path, NULL);
  return !stat(path, &info) && hipbuild_is_trusted_(&info) && !access(path, R_OK);
}

/* Keeps the start of what a child says, and reads the rest so that it can finish. */
static inline void hipbuild_drain_(int from, char *text, size_t size) {
  char chunk[1024];
  ssize_t length;
  while ((length = read(from, chunk, sizeof chunk)) > 0 || (length < 0 && errno == EINTR))
    if (length > 0) hipbuild_append_(text, size, "%.*s", (int)length, chunk);
  size_t used = strlen(text);
  if (used && text[used - 1] == '\n') text[used - 1] = 0;
}

/* Runs a command with no shell, and adds its error output to out->error. Its
 * status is not asked for, since a program that ignores SIGCHLD has none. */
static inline void hipbuild_spawn_(char **argv, hipbuild_jit_variant *out) {
  posix_spawn_file_actions_t actions;
  pid_t child = 0;
  int ends[2]; /* unlike pipe2, socketpair is declared in every C mode */
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
    HIPBUILD_APPEND_(out->error, "cannot start %s: %s", argv[0], strerror(errno));
    return;
  }
  int failure = posix_spawn_file_actions_init(&actions);
  if (!failure) {
    failure = posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    if (!failure) failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure) failure = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure) failure = posix_spawnp(&child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  close(ends[1]);
  if (failure) {
    HIPBUILD_APPEND_(out->error, "cannot start %s to compile it: %s", argv[0], strerror(failure));
  } else {
    hipbuild_drain_(ends[0], out->error, sizeof out->error);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
  }
  close(ends[0]);
}

static inline void hipbuild_compile_(hipbuild_lookup_ *lookup) {
  const char *program = hipbuild_or_empty_(getenv("HIPBUILD"));
  const char *set = strcmp(lookup->wanted, "-") ? lookup->wanted : "";
  const char *words[] = {*program ? program : "hipbuild", "jit", "get", "--mode", "2", "--code", lookup->index.dir, "--gpu", lookup->target_id,
                         "--compute-units", lookup->units, "--set", set, "--", lookup->request->name, NULL};
  char *argv[sizeof words / sizeof *words]; /* posix_spawn changes none of them */
  memcpy(argv, words, sizeof argv);
  hipbuild_spawn_(argv, lookup->out);
}

/* Finds the wanted variant for a target in the library, and has it compiled on a miss. */
static inline int hipbuild_from_library_(hipbuild_lookup_ *lookup, const char *target) {
  hipbuild_jit_variant *out = lookup->out;
  char key[2048], hash[33];
  HIPBUILD_FORMAT_(key, "hipbuild-jit 1\n%s\n%s\n%s\n%s\n", hipbuild_setting_(&lookup->index, "digest"), target, lookup->units, lookup->wanted);
  hipbuild_hash_(key, hash);
  if (!hipbuild_library_dir_(out->path, sizeof out->path, out)) return 0;
  if (!HIPBUILD_APPEND_(out->path, "/%s-%s.%s", lookup->request->name, hash, lookup->is_nvidia ? "cubin" : "hsaco")) {
    HIPBUILD_FORMAT_(out->error, "the path of the JIT library is too long");
    return 0;
  }
  out->origin = HIPBUILD_JIT_LIBRARY;
  if (!hipbuild_use_(out->path)) {
    out->origin = HIPBUILD_JIT_COMPILED;
    hipbuild_compile_(lookup);
    if (!hipbuild_use_(out->path)) {
      if (!*out->error) HIPBUILD_FORMAT_(out->error, "hipbuild did not make %s", out->path);
      return 0;
    }
  }
  *out->error = 0;
  return HIPBUILD_FORMAT_(out->params, "%s", lookup->wanted);
}
