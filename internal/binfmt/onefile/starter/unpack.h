/* Puts a program where it can be executed, and executes it.
 *
 * Real files, not memory, because ranks then share one copy, later starts copy
 * nothing, $ORIGIN finds the libraries, and debuggers and the HIP runtime can
 * open the program by name.
 *
 * Every file arrives by rename under a name that holds its digest, so nothing
 * rests on the lock. It keeps ranks from all writing the same files, and
 * cleaning from overtaking a start. */

/* Tests keep out of the machine's folders. */
#ifndef SYSTEM_TEMP
#define SYSTEM_TEMP "/tmp", "/var/tmp", "/dev/shm"
#endif

enum { KEEP_SECONDS = 3600 };

static bool is_unpacked(const char *folder, const struct file *file) {
  struct stat status;
  return stat(text("%s/%s", folder, file->path), &status) == 0 && (size_t)status.st_size == file->size;
}

/* Looks at each file, since cleaners of /tmp delete them one by one. */
static bool is_complete(const char *folder, const struct program *program) {
  for (size_t i = 0; i < program->count; i++)
    if (!is_unpacked(folder, &program->files[i])) return false;
  return true;
}

static bool write_all(int fd, const struct file *file) {
  for (size_t done = 0; done < file->size;) {
    ssize_t written = write(fd, file->data + done, file->size - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += written;
  }
  return true;
}

static bool unpack_file(const char *folder, const struct file *file) {
  char *path = text("%s/%s", folder, file->path), *draft = text("%s/.draft-XXXXXX", folder);
  for (char *slash = path + strlen(folder); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(path, 0700) == 0) chmod(path, 0700); /* whatever the umask */
    *slash = '/';
  }
  int fd = mkstemp(draft);
  if (fd < 0) return false;
  bool ok = write_all(fd, file) && fchmod(fd, 0700) == 0;
  if (close(fd) == 0 && ok && rename(draft, path) == 0) return true;
  int reason = errno;
  unlink(draft);
  errno = reason;
  return false;
}

/* The kernel refuses to open a running program for writing. */
static int stop_if_running(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)walk;
  if (type != FTW_F) return 0;
  int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  return fd < 0 ? errno == ETXTBSY : close(fd);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)type, (void)walk;
  return remove(path);
}

/* Removes the programs that are not running and have not been started lately. */
static void remove_stale(const char *home) {
  DIR *listing = opendir(home);
  if (!listing) return;
  for (struct dirent *entry; (entry = readdir(listing));) {
    char *folder = text("%s/%s", home, entry->d_name);
    struct stat status;
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 || lstat(folder, &status) != 0) continue;
    if (time(NULL) - status.st_mtime > KEEP_SECONDS && nftw(folder, stop_if_running, 8, FTW_PHYS | FTW_MOUNT) == 0)
      nftw(folder, remove_entry, 8, FTW_PHYS | FTW_MOUNT | FTW_DEPTH);
  }
  closedir(listing);
}

/* Opens a folder that no one else can write to, or explains why not. */
static const char *open_home(const char *home, int *fd) {
  if (mkdir(home, 0700) == 0) chmod(home, 0700);
  else if (errno != EEXIST) return strerror(errno);
  struct stat status;
  struct statvfs mount;
  if ((*fd = open(home, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 || fstat(*fd, &status) != 0) return strerror(errno);
  if (status.st_uid != geteuid() || (status.st_mode & 022)) return "others can write to it";
  if (fstatvfs(*fd, &mount) == 0 && (mount.f_flag & ST_NOEXEC)) return "it is mounted noexec";
  return NULL;
}

static const char *start_in(const char *home, int lock, const struct program *program, char **argv) {
  char *folder = text("%s/%s", home, program->folder);
  flock(lock, LOCK_SH);
  utimensat(AT_FDCWD, folder, NULL, 0); /* marks it as lately started */
  if (!is_complete(folder, program)) {
    flock(lock, LOCK_EX);
    if (!is_complete(folder, program)) remove_stale(home);
    for (size_t i = 0; i < program->count; i++)
      if (!is_unpacked(folder, &program->files[i]) && !unpack_file(folder, &program->files[i])) return strerror(errno);
  }
  flock(lock, LOCK_UN);
  execv(text("%s/%s", folder, program->files[0].path), argv);
  return strerror(errno);
}

__attribute__((noreturn)) static void start(const struct program *program, char **argv) {
  struct utsname node;
  uname(&node);
  const char *failures = "", *chosen = setting("HIPBUILD_UNPACK_DIR"), *user = setting("HOME");
  const char *places[] = {chosen, setting("TMPDIR"), SYSTEM_TEMP, user ? text("%s/.cache", user) : NULL};
  if (chosen) mkdir(chosen, 0700);
  for (size_t i = 0; i < (chosen ? 1 : sizeof places / sizeof *places); i++) {
    if (!places[i]) continue;
    /* One folder per node, since a node cannot tell what another is running. */
    char *home = text("%s/hipbuild-%u-%s", places[i], (unsigned)geteuid(), node.nodename);
    int fd = -1;
    const char *obstacle = open_home(home, &fd);
    if (!obstacle) obstacle = start_in(home, fd, program, argv);
    failures = text("%s\n  %s: %s", failures, home, obstacle);
    if (fd >= 0) close(fd);
  }
  /* With nowhere to write, a program without libraries can still run from memory. */
  if (!chosen && program->count == 1) {
    int fd = syscall(SYS_memfd_create, program->folder, 1 /* MFD_CLOEXEC */);
    if (fd >= 0 && write_all(fd, program->files)) fexecve(fd, argv, environ);
    failures = text("%s\n  memory: %s", failures, strerror(errno));
  }
  fail(EXIT_CANNOT_START, "cannot unpack and start the %s program%s\nSet HIPBUILD_UNPACK_DIR to a folder that allows writing and executing.",
       program->vendor, failures);
}
