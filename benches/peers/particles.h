/* A list of particles in MessagePack, byte for byte as `send_value` writes it: an array of maps with the fields' names.
 *
 * The decoder takes what `recv_value` takes from another version of the struct: fields in any order, unknown ones, and
 * wider numbers. It refuses what is cut short, of the wrong type, missing, repeated or left over.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint32_t id; float position[3]; } Particle;

enum { LONGEST_LIST_HEAD = 5, LONGEST_PARTICLE = 34 };

enum {
    FIXMAP = 0x80, FIXARRAY = 0x90, FIXSTR = 0xa0, NIL = 0xc0, BIN8 = 0xc4, FLOAT32 = 0xca, FLOAT64 = 0xcb,
    UINT8 = 0xcc, UINT16 = 0xcd, UINT32 = 0xce, STR8 = 0xd9, ARRAY16 = 0xdc, ARRAY32 = 0xdd, MAP16 = 0xde,
    NEGATIVE = 0xe0,
};

#define INLINE static inline __attribute__((always_inline))

/* A marker, then the low `width` bytes of `value`, highest first. */
INLINE uint8_t *put(uint8_t *at, uint8_t marker, uint32_t value, int width) {
    uint32_t big = __builtin_bswap32(value << (32 - 8 * width));
    *at = marker;
    return (uint8_t *)memcpy(at + 1, &big, width) + width;
}

#define PUT_TEXT(at, text) ((uint8_t *)memcpy(at, text, sizeof text - 1) + sizeof text - 1)

/* Returns the number of bytes written. */
static size_t encode_particles(const Particle *particles, uint32_t count, uint8_t *start) {
    uint8_t *at = start;
    if (count < 16) *at++ = FIXARRAY | count;
    else at = count < 65536 ? put(at, ARRAY16, count, 2) : put(at, ARRAY32, count, 4);
    for (const Particle *particle = particles; particle < particles + count; particle++) {
        uint32_t id = particle->id, bits[3];
        memcpy(bits, particle->position, sizeof bits);
        at = PUT_TEXT(at, "\x82\xa2id");
        if (id < 128) *at++ = id;
        else at = id < 256 ? put(at, UINT8, id, 1) : id < 65536 ? put(at, UINT16, id, 2) : put(at, UINT32, id, 4);
        at = PUT_TEXT(at, "\xa8position\x93");
        for (int axis = 0; axis < 3; axis++) at = put(at, FLOAT32, bits[axis], 4);
    }
    return at - start;
}

/* Each function that reads returns whether the bytes were there and of the right type. */
typedef struct { const uint8_t *at, *end; } Reader;

INLINE bool skip_bytes(Reader *reader, uint64_t count) {
    return count <= (size_t)(reader->end - reader->at) && (reader->at += count, true);
}

INLINE bool get_bytes(Reader *reader, int width, uint64_t *value) {
    const uint8_t *bytes = reader->at;
    uint64_t big = 0;
    if (!skip_bytes(reader, width)) return false;
    memcpy(&big, bytes, width);
    *value = __builtin_bswap64(big) >> (64 - 8 * width);
    return true;
}

/* A number of 1, 2, 4 or 8 bytes, for a `step` of 0 to 3. */
INLINE bool get_wide(Reader *reader, unsigned step, uint64_t *value) {
    if (step == 0) return get_bytes(reader, 1, value);
    if (step == 1) return get_bytes(reader, 2, value);
    return step == 2 ? get_bytes(reader, 4, value) : get_bytes(reader, 8, value);
}

/* The length of an array or a map, given its shortest marker and its 16-bit one. */
INLINE bool get_count(Reader *reader, unsigned fixed, unsigned wide, uint64_t *count) {
    uint64_t marker;
    if (!get_bytes(reader, 1, &marker)) return false;
    if ((*count = marker - fixed) < 16) return true;
    return marker - wide < 2 && get_wide(reader, 1 + marker - wide, count);
}

INLINE bool get_text(Reader *reader, const uint8_t **text, uint64_t *length) {
    uint64_t marker;
    if (!get_bytes(reader, 1, &marker)) return false;
    if ((*length = marker - FIXSTR) >= 32 && !(marker - STR8 < 3 && get_wide(reader, marker - STR8, length)))
        return false;
    *text = reader->at;
    return skip_bytes(reader, *length);
}

INLINE bool get_u32(Reader *reader, uint32_t *value) {
    uint64_t marker, wide;
    if (!get_bytes(reader, 1, &marker)) return false;
    if (marker < FIXMAP) return *value = marker, true;
    if (marker - UINT8 >= 4 || !get_wide(reader, marker - UINT8, &wide)) return false;
    return (*value = wide) == wide;
}

INLINE bool get_float(Reader *reader, float *value) {
    union { uint64_t bits; double value; } wide;
    union { uint32_t bits; float value; } narrow;
    uint64_t marker;
    if (!get_bytes(reader, 1, &marker)) return false;
    if (marker == FLOAT32 && get_bytes(reader, 4, &wide.bits))
        return narrow.bits = wide.bits, *value = narrow.value, true;
    return marker == FLOAT64 && get_bytes(reader, 8, &wide.bits) && (*value = wide.value, true);
}

/* Where the next value ends, whatever it is, or NULL. */
static const uint8_t *after_value(Reader reader) {
    for (uint64_t values = 1, marker, count; values; values--) {
        Reader whole = reader;
        const uint8_t *text;
        if (!get_bytes(&reader, 1, &marker)) return NULL;
        if (marker < FIXMAP || marker >= NEGATIVE || (marker - NIL < 4 && marker != NIL + 1)) continue;
        if (marker - FLOAT32 < 10) {
            if (!skip_bytes(&reader, marker < UINT8 ? 4 << (marker - FLOAT32) : 1 << (marker & 3))) return NULL;
        } else if (marker - BIN8 < 3) {
            if (!get_wide(&reader, marker - BIN8, &count) || !skip_bytes(&reader, count)) return NULL;
        } else if (reader = whole, get_count(&reader, FIXARRAY, ARRAY16, &count)) values += count;
        else if (reader = whole, get_count(&reader, FIXMAP, MAP16, &count)) values += 2 * count;
        else if (reader = whole, !get_text(&reader, &text, &count)) return NULL;
    }
    return reader.at;
}

INLINE bool get_particle(Reader *reader, Particle *particle) {
    bool has_id = false, has_position = false;
    uint64_t fields, length;
    if (!get_count(reader, FIXMAP, MAP16, &fields)) return false;
    for (const uint8_t *name; fields; fields--) {
        if (!get_text(reader, &name, &length)) return false;
        if (length == 2 && !memcmp(name, "id", 2)) {
            if (has_id || !get_u32(reader, &particle->id)) return false;
            has_id = true;
        } else if (length == 8 && !memcmp(name, "position", 8)) {
            if (has_position || !get_count(reader, FIXARRAY, ARRAY16, &length) || length != 3) return false;
            for (int axis = 0; axis < 3; axis++)
                if (!get_float(reader, &particle->position[axis])) return false;
            has_position = true;
        } else if (!(reader->at = after_value(*reader))) return false;
    }
    return has_id && has_position;
}

/* A new allocation, as a decoded `Vec` is, or NULL if the bytes are not a list of particles. */
static Particle *decode_particles(const uint8_t *bytes, size_t length) {
    Reader reader = {bytes, bytes + length};
    uint64_t count, done = 0;
    if (!get_count(&reader, FIXARRAY, ARRAY16, &count) || count > length) return NULL;
    Particle *particles = malloc(count * sizeof *particles + 1);
    while (particles && done < count && get_particle(&reader, &particles[done])) done++;
    if (done == count && reader.at == reader.end) return particles;
    free(particles);
    return NULL;
}
