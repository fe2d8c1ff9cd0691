/* Part of <hipbuild/jit.h>: lists, parameters and SHA-256. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Appends to a string, and returns 0 if it had to be cut. */
__attribute__((format(printf, 3, 4))) static inline int hipbuild_append_(char *text, size_t size, const char *format, ...) {
  size_t used = strlen(text);
  va_list args;
  va_start(args, format);
  int length = vsnprintf(text + used, size - used, format, args);
  va_end(args);
  return length >= 0 && (size_t)length < size - used;
}
#define HIPBUILD_APPEND_(array, ...) hipbuild_append_(array, sizeof(array), __VA_ARGS__)
#define HIPBUILD_FORMAT_(array, ...) ((array)[0] = 0, HIPBUILD_APPEND_(array, __VA_ARGS__))

static inline const char *hipbuild_or_empty_(const char *text) { return text ? text : ""; }

/* Steps to the next item of a list with commas, or to its end. */
static inline const char *hipbuild_next_(const char *list) {
  list += strcspn(list, ",");
  return *list ? list + 1 : list;
}

static inline int hipbuild_listed_(const char *list, const char *item, size_t length) {
  for (; *list; list = hipbuild_next_(list))
    if (strcspn(list, ",") == length && !strncmp(list, item, length)) return 1;
  return 0;
}

/* The last K=V in params for the name that `name` starts with, or null. */
static inline const char *hipbuild_item_(const char *params, const char *name) {
  const char *found = NULL;
  size_t length = strcspn(name, "=,");
  for (; *params; params = hipbuild_next_(params))
    if (!strncmp(params, name, length) && params[length] == '=') found = params;
  return found;
}

/* Whether item is K=V with a value that means nothing to a shell, a compiler's options or a path. */
static inline int hipbuild_is_plain_(const char *item) {
  const char *value = item + strcspn(item, "=,");
  if (*value++ != '=') return 0;
  size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+-");
  return length >= 1 && length <= 64 && length == strcspn(value, ",");
}

static inline long hipbuild_jit_param(const hipbuild_jit_variant *variant, const char *name) {
  const char *item = hipbuild_item_(variant->params, name);
  return item ? strtol(strchr(item, '=') + 1, NULL, 0) : 0;
}

static inline uint32_t hipbuild_rotate_(uint32_t x, int n) { return x >> n | x << (32 - n); }

static inline void hipbuild_sha256_block_(uint32_t state[8], const unsigned char *block) {
  static const uint32_t k[64] = {
      0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
      0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
      0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
      0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
      0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
      0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
      0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
      0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
  uint32_t w[64], v[8];
  for (int i = 0; i < 16; i++, block += 4) w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
  for (int i = 16; i < 64; i++)
    w[i] = w[i - 16] + w[i - 7] + (hipbuild_rotate_(w[i - 15], 7) ^ hipbuild_rotate_(w[i - 15], 18) ^ w[i - 15] >> 3) +
           (hipbuild_rotate_(w[i - 2], 17) ^ hipbuild_rotate_(w[i - 2], 19) ^ w[i - 2] >> 10);
  memcpy(v, state, sizeof v);
  for (int i = 0; i < 64; i++) {
    uint32_t first = v[7] + (hipbuild_rotate_(v[4], 6) ^ hipbuild_rotate_(v[4], 11) ^ hipbuild_rotate_(v[4], 25)) +
                     ((v[4] & v[5]) ^ (~v[4] & v[6])) + k[i] + w[i];
    uint32_t second = (hipbuild_rotate_(v[0], 2) ^ hipbuild_rotate_(v[0], 13) ^ hipbuild_rotate_(v[0], 22)) +
                      ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
    memmove(v + 1, v, 7 * sizeof *v);
    v[4] += first;
    v[0] = first + second;
  }
  for (int i = 0; i < 8; i++) state[i] += v[i];
}

/* Writes the first 32 hex digits of a string's SHA-256. */
static inline void hipbuild_hash_(const char *text, char hex[33]) {
  uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  size_t length = strlen(text), padded = (length + 72) / 64 * 64;
  unsigned char block[64];
  for (size_t i = 0; i < padded; i++) {
    if (i < length)
      block[i % 64] = (unsigned char)text[i];
    else if (i < padded - 8)
      block[i % 64] = i == length ? 0x80 : 0;
    else
      block[i % 64] = (unsigned char)((uint64_t)length * 8 >> 8 * (padded - 1 - i));
    if (i % 64 == 63) hipbuild_sha256_block_(state, block);
  }
  for (int i = 0; i < 4; i++) snprintf(hex + 8 * i, 9, "%08x", (unsigned)state[i]);
}
