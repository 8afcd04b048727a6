/* Wrappers of stdio. glibc makes its own system calls directly, so nothing is counted twice. */
#include "runtime/collectors/os/wrapper.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    STREAM_IS_FILE = 0x2000, /* glibc's _IO_IS_FILEBUF */
    SMALL_BYTES = 64,        /* copying more than this is worth timing */
};

/* fileno would set errno for a stream in memory. */
static int fd_of(const FILE *stream)
{
    return stream && (stream->_flags & STREAM_IS_FILE) ? stream->_fileno : HP_NO_FILE;
}

/* These two read what getc_unlocked and putc_unlocked read, but without the stream's lock: a wrong
 * answer costs only a call's time. */
static bool buffer_holds(const FILE *stream, size_t size)
{
    return size <= SMALL_BYTES && stream->_IO_read_end - stream->_IO_read_ptr >= (ptrdiff_t)size;
}

static bool buffer_takes(const FILE *stream, size_t size)
{
    return size <= SMALL_BYTES && stream->_IO_write_end - stream->_IO_write_ptr >= (ptrdiff_t)size;
}

/* A call that `is_quick` only moves a few bytes in the stream's buffer, and is only counted. */
#define MOVES(type, name, symbol, parameters, arguments, file, is_quick, outcome)                  \
    HP_OS_FUNCTION(type, symbol, parameters)                                                       \
    {                                                                                              \
        HP_OS_LOCALS(name, symbol);                                                                \
        if (!hp_self.sums_os_calls)                                                                \
            return real arguments;                                                                 \
        struct hp_os_call call;                                                                    \
        bool quick = is_quick;                                                                     \
        if (!quick)                                                                                \
            hp_os_begin(&call, &summed, real, fd_of(file), HP_CALL_SITE());                        \
        type result = real arguments;                                                              \
        if (quick)                                                                                 \
            hp_os_count(&summed, fd_of(file), outcome);                                            \
        else                                                                                       \
            hp_os_end(&call, outcome);                                                             \
        return result;                                                                             \
    }

#define GETS_BYTE(name, symbol, parameters, arguments, file)                                       \
    MOVES(int, name, symbol, parameters, arguments, file, buffer_holds(file, 1),                   \
          hp_os_read(result != EOF))
#define PUTS_BYTE(name, symbol, parameters, arguments, file)                                       \
    MOVES(int, name, symbol, parameters, arguments, file, buffer_takes(file, 1),                   \
          hp_os_wrote(result != EOF))
/* A call for no bytes does not look at its stream, which may then be invalid. */
#define READS(symbol, parameters, arguments)                                                       \
    MOVES(size_t, fread, symbol, parameters, arguments, size &&count ? stream : NULL,              \
          size &&count &&buffer_holds(stream, size *count), hp_os_read((ssize_t)(result * size)))
#define WRITES(symbol)                                                                             \
    MOVES(size_t, fwrite, symbol, (const void *from, size_t size, size_t count, FILE *stream),     \
          (from, size, count, stream), size &&count ? stream : NULL,                               \
          size &&count &&buffer_takes(stream, size *count), hp_os_wrote((ssize_t)(result * size)))
#define GETS_LINE(symbol, parameters, arguments)                                                   \
    HP_OS_WRAPPER(char *, fgets, symbol, parameters, arguments, fd_of(stream),                     \
                  hp_os_read(result ? (ssize_t)strlen(result) : 0))
#define GETS_RECORD(name, symbol, parameters, arguments)                                           \
    HP_OS_WRAPPER(ssize_t, name, symbol, parameters, arguments, fd_of(stream), hp_os_read(result))
#define PUTS_TEXT(name, symbol, parameters, arguments, file, newlines)                             \
    HP_OS_WRAPPER(int, name, symbol, parameters, arguments, fd_of(file),                           \
                  hp_os_wrote(result == EOF ? 0 : (ssize_t)strlen(text) + (newlines)))
#define USES(name, symbol, parameters, arguments)                                                  \
    HP_OS_WRAPPER(int, name, symbol, parameters, arguments, fd_of(stream), HP_NO_BYTES)

#define OPENS(name, symbol, parameters, arguments)                                                 \
    HP_OS_FUNCTION(FILE *, symbol, parameters)                                                     \
    {                                                                                              \
        HP_OS_LOCALS(name, symbol);                                                                \
        struct hp_os_call call;                                                                    \
        hp_os_begin(&call, &summed, real, HP_NO_FILE, HP_CALL_SITE());                             \
        FILE *opened = real arguments;                                                             \
        hp_os_end_opening(&call, fd_of(opened));                                                   \
        return opened;                                                                             \
    }

#define CLOSES(name)                                                                               \
    HP_OS_FUNCTION(int, name, (FILE * stream))                                                     \
    {                                                                                              \
        HP_OS_LOCALS(name, name);                                                                  \
        struct hp_os_call call;                                                                    \
        int fd = fd_of(stream);                                                                    \
        hp_os_begin_closing(&call, &summed, real, fd, HP_CALL_SITE());                             \
        int status = real(stream);                                                                 \
        hp_os_forget_descriptor(fd);                                                               \
        hp_os_end(&call, HP_NO_BYTES);                                                             \
        return status;                                                                             \
    }

/* The scanf family does not say how much it read, so that is taken from the buffer's pointers. */
struct position {
    const char *at, *end;
};

static struct position position_of(const FILE *stream)
{
    return (struct position){stream->_IO_read_ptr, stream->_IO_read_end};
}

/* Right unless one call consumed a whole buffer or more. */
static struct hp_os_outcome read_since(struct position before, const FILE *stream)
{
    struct position now = position_of(stream);
    if (now.end == before.end && now.at >= before.at)
        return hp_os_read(now.at - before.at);
    return hp_os_read((before.end - before.at) + (now.at - stream->_IO_read_base));
}

/* Functions with a format go to `target`, which takes the rest of their arguments as a list. */
#define FORMATS(name, symbol, target, parameters, arguments, file, outcome)                        \
    HP_OS_FUNCTION(int, symbol, parameters)                                                        \
    {                                                                                              \
        HP_OS_LOCALS(name, target);                                                                \
        va_list list;                                                                              \
        va_start(list, format);                                                                    \
        struct hp_os_call call;                                                                    \
        hp_os_begin(&call, &summed, real, fd_of(file), HP_CALL_SITE());                            \
        __attribute__((unused)) struct position before = position_of(file);                        \
        int result = real arguments;                                                               \
        hp_os_end(&call, outcome);                                                                 \
        va_end(list);                                                                              \
        return result;                                                                             \
    }
#define PRINTS(name, symbol, target, parameters, arguments, file)                                  \
    FORMATS(name, symbol, target, parameters, arguments, file, hp_os_wrote(result))
#define PRINTS_LIST(name, symbol, parameters, arguments, file)                                     \
    HP_OS_WRAPPER(int, name, symbol, parameters, arguments, fd_of(file), hp_os_wrote(result))
#define SCANS(symbol, target)                                                                      \
    int hp_wrap_##target(FILE *, const char *, va_list); /* for its type alone */                  \
    FORMATS(fscanf, symbol, target, (FILE * stream, const char *format, ...),                      \
            (stream, format, list), stream, read_since(before, stream))

/* clang-format off */
OPENS(fopen, fopen, (const char *path, const char *mode), (path, mode))
OPENS(fopen, fopen64, (const char *path, const char *mode), (path, mode))
OPENS(freopen, freopen, (const char *path, const char *mode, FILE *stream), (path, mode, stream))
OPENS(freopen, freopen64, (const char *path, const char *mode, FILE *stream), (path, mode, stream))
CLOSES(fclose)
CLOSES(pclose)
USES(fflush, fflush, (FILE *stream), (stream))
USES(fflush, fflush_unlocked, (FILE *stream), (stream))
USES(fseek, fseek, (FILE *stream, long to, int whence), (stream, to, whence))
USES(fseek, fseeko, (FILE *stream, off_t to, int whence), (stream, to, whence))
USES(fseek, fseeko64, (FILE *stream, off_t to, int whence), (stream, to, whence))

READS(fread, (void *to, size_t size, size_t count, FILE *stream), (to, size, count, stream))
READS(fread_unlocked, (void *to, size_t size, size_t count, FILE *stream),
      (to, size, count, stream))
READS(__fread_chk, (void *to, size_t room, size_t size, size_t count, FILE *stream),
      (to, room, size, count, stream))
READS(__fread_unlocked_chk, (void *to, size_t room, size_t size, size_t count, FILE *stream),
      (to, room, size, count, stream))
GETS_BYTE(fgetc, fgetc, (FILE *stream), (stream), stream)
GETS_BYTE(getc, getc, (FILE *stream), (stream), stream)
GETS_BYTE(getc, _IO_getc, (FILE *stream), (stream), stream)
GETS_BYTE(getc, getchar, (void), (), stdin)
GETS_LINE(fgets, (char *to, int size, FILE *stream), (to, size, stream))
GETS_LINE(fgets_unlocked, (char *to, int size, FILE *stream), (to, size, stream))
GETS_LINE(__fgets_chk, (char *to, size_t room, int size, FILE *stream), (to, room, size, stream))
GETS_LINE(__fgets_unlocked_chk, (char *to, size_t room, int size, FILE *stream),
          (to, room, size, stream))
GETS_RECORD(getline, getline, (char **to, size_t *room, FILE *stream), (to, room, stream))
GETS_RECORD(getline, __getdelim, (char **to, size_t *room, int end, FILE *stream),
            (to, room, end, stream))
GETS_RECORD(getdelim, getdelim, (char **to, size_t *room, int end, FILE *stream),
            (to, room, end, stream))
SCANS(fscanf, vfscanf)
SCANS(__isoc99_fscanf, __isoc99_vfscanf)
SCANS(__isoc23_fscanf, __isoc23_vfscanf)

WRITES(fwrite)
WRITES(fwrite_unlocked)
PUTS_BYTE(fputc, fputc, (int byte, FILE *stream), (byte, stream), stream)
PUTS_BYTE(putc, putc, (int byte, FILE *stream), (byte, stream), stream)
PUTS_BYTE(putc, _IO_putc, (int byte, FILE *stream), (byte, stream), stream)
PUTS_BYTE(putc, putchar, (int byte), (byte), stdout)
PUTS_TEXT(fputs, fputs, (const char *text, FILE *stream), (text, stream), stream, 0)
PUTS_TEXT(fputs, fputs_unlocked, (const char *text, FILE *stream), (text, stream), stream, 0)
PUTS_TEXT(puts, puts, (const char *text), (text), stdout, 1)
PRINTS_LIST(vfprintf, vfprintf, (FILE *stream, const char *format, va_list list),
            (stream, format, list), stream)
PRINTS_LIST(vfprintf, __vfprintf_chk, (FILE *stream, int level, const char *format, va_list list),
            (stream, level, format, list), stream)
PRINTS_LIST(vprintf, vprintf, (const char *format, va_list list), (format, list), stdout)
PRINTS(fprintf, fprintf, vfprintf, (FILE *stream, const char *format, ...),
       (stream, format, list), stream)
PRINTS(fprintf, __fprintf_chk, __vfprintf_chk, (FILE *stream, int level, const char *format, ...),
       (stream, level, format, list), stream)
PRINTS(printf, printf, vfprintf, (const char *format, ...), (stdout, format, list), stdout)
PRINTS(printf, __printf_chk, __vfprintf_chk, (int level, const char *format, ...),
       (stdout, level, format, list), stdout)
/* clang-format on */
