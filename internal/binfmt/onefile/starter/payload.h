/* Reads the packed programs out of this executable. payload.go describes the format. */

/* A placeholder, whose header hipbuild points at the payload after the link. */
__asm__(".pushsection .hipbuild.programs,\"\",%progbits\n.byte 0\n.popsection");

struct file {
  const char *path, *data;
  size_t size;
};

struct program {
  const char *vendor, *archs, *processors, *folder;
  size_t count;
  struct file *files; /* the executable comes first */
};

struct payload {
  size_t count;
  struct program *programs;
};

struct bytes {
  const char *data;
  size_t size;
};

static void require_intact(bool ok) {
  if (!ok) fail(EXIT_CANNOT_START, "this file is truncated or damaged; copy it again");
}

static struct bytes part(struct bytes whole, size_t offset, size_t size) {
  require_intact(offset <= whole.size && size <= whole.size - offset);
  return (struct bytes){whole.data + offset, size};
}

static const char *take(struct bytes *in, size_t size) {
  const char *data = in->data;
  *in = part(*in, size, in->size - size);
  return data;
}

static const char *take_text(struct bytes *in) { return take(in, strnlen(in->data, in->size) + 1); }

/* No count or size can exceed the bytes that are left. */
static size_t take_number(struct bytes *in) {
  char *end;
  size_t number = strtoull(take_text(in), &end, 10);
  require_intact(*end == '\0' && number <= in->size);
  return number;
}

static void *take_list(struct bytes *in, size_t *count, size_t item_size) {
  *count = take_number(in);
  void *list = calloc(*count, item_size);
  require_intact(*count > 0 && list);
  return list;
}

static struct bytes map_self(void) {
  /* Without a base address the loader was run as a command, and /proc/self/exe is the loader. */
  int fd = getauxval(AT_BASE) ? open("/proc/self/exe", O_RDONLY | O_CLOEXEC) : -1;
  if (fd < 0) fd = open(getauxval(AT_BASE) ? (const char *)getauxval(AT_EXECFN) : program_invocation_name, O_RDONLY | O_CLOEXEC);
  struct stat status;
  void *data = fd < 0 || fstat(fd, &status) != 0 ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (data == MAP_FAILED) fail(EXIT_CANNOT_START, "cannot read its own file: %s", strerror(errno));
  close(fd);
  return (struct bytes){data, status.st_size};
}

static struct bytes find_section(struct bytes self, const char *name) {
  const Elf64_Ehdr *header = (const void *)part(self, 0, sizeof *header).data;
  const Elf64_Shdr *sections = (const void *)part(self, header->e_shoff, header->e_shnum * sizeof *sections).data;
  require_intact(header->e_shstrndx < header->e_shnum);
  struct bytes names = part(self, sections[header->e_shstrndx].sh_offset, sections[header->e_shstrndx].sh_size);
  for (size_t i = 0;; i++) {
    require_intact(i < header->e_shnum);
    struct bytes rest = names;
    take(&rest, sections[i].sh_name);
    if (strcmp(take_text(&rest), name) == 0) return part(self, sections[i].sh_offset, sections[i].sh_size);
  }
}

static struct payload read_payload(void) {
  struct bytes in = find_section(map_self(), ".hipbuild.programs");
  require_intact(strcmp(take_text(&in), "hipbuild programs") == 0 && strcmp(take_text(&in), "1") == 0);
  struct payload payload;
  payload.programs = take_list(&in, &payload.count, sizeof(struct program));
  for (struct program *p = payload.programs; p < payload.programs + payload.count; p++) {
    p->vendor = take_text(&in);
    p->archs = take_text(&in);
    p->processors = take_text(&in);
    p->folder = take_text(&in);
    p->files = take_list(&in, &p->count, sizeof(struct file));
    for (struct file *f = p->files; f < p->files + p->count; f++) {
      f->path = take_text(&in);
      f->size = take_number(&in);
    }
  }
  for (struct program *p = payload.programs; p < payload.programs + payload.count; p++)
    for (struct file *f = p->files; f < p->files + p->count; f++) f->data = take(&in, f->size);
  return payload;
}
