/* The start of a one-file program: picks a vendor, unpacks that vendor's
 * program if no earlier start has, and becomes it by execve. So arguments,
 * environment, descriptors, signals and the process ID need no passing on.
 *
 * It needs the C library alone. The headers are its parts, not interfaces. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_NO_GPU = 1, EXIT_USAGE = 2, EXIT_CANNOT_START = 126 };

__attribute__((noreturn, format(printf, 2, 3))) static void fail(int status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  exit(status);
}

/* The result is never freed: the process is about to be replaced. */
__attribute__((format(printf, 1, 2))) static char *text(const char *format, ...) {
  char *result;
  va_list args;
  va_start(args, format);
  if (vasprintf(&result, format, args) < 0) fail(EXIT_CANNOT_START, "out of memory");
  va_end(args);
  return result;
}

/* An empty variable counts as unset. */
static const char *setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

#include "detect.h"
#include "payload.h"
#include "unpack.h"

static const char *holdings(const struct payload *payload) {
  const char *list = "";
  for (size_t i = 0; i < payload->count; i++)
    list = text("%s\n  holds: %s code for %s", list, payload->programs[i].vendor, payload->programs[i].archs);
  return list;
}

static const struct program *choose(const struct payload *payload) {
  const char *wanted = setting("HIPBUILD_VENDOR"), *findings = "";
  for (size_t i = 0; i < payload->count; i++) {
    const struct program *program = &payload->programs[i];
    if (wanted) {
      if (strcmp(wanted, program->vendor) == 0) return program;
      continue;
    }
    const char *obstacle = strcmp(program->vendor, "amd") == 0 ? amd_obstacle(program->processors) : nvidia_obstacle();
    if (!obstacle) return program;
    findings = text("%s\n  found: %s", findings, obstacle);
  }
  if (wanted) fail(EXIT_USAGE, "HIPBUILD_VENDOR is \"%s\", but must be amd or nvidia%s", wanted, holdings(payload));
  fail(EXIT_NO_GPU, "no usable GPU on this node%s%s\nHIPBUILD_VENDOR=amd or HIPBUILD_VENDOR=nvidia starts that program regardless.",
       holdings(payload), findings);
}

int main(int argc, char **argv) {
  (void)argc;
  struct payload payload = read_payload();
  start(choose(&payload), argv);
}
