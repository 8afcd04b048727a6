#include "analysis/viewer/server/reply.h"

#include "analysis/table/json_emitter.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_GZIP_BYTES = 4096 /* the browser is often at the far end of a tunnel */
};

static const char *const headers[][2] = {
    {"Cache-Control", "no-store"},
    {"Referrer-Policy", "no-referrer"}, /* the address holds the token */
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
};

static struct MHD_Response *response_of(const char *type, void *body, size_t size)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE);
    if (!response)
        hp_out_of_memory();
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    for (size_t i = 0; i < HP_COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    return response;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     struct MHD_Response *response)
{
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result hp_reply(struct MHD_Connection *connection, unsigned status, const char *type,
                         char *body, size_t size)
{
    const char *accepted =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    if (size < MIN_GZIP_BYTES || !accepted || !strstr(accepted, "gzip"))
        return send_response(connection, status, response_of(type, body, size));
    size_t packed_size;
    uint8_t *packed = hp_gzip(body, size, &packed_size);
    free(body);
    struct MHD_Response *response = response_of(type, packed, packed_size);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return send_response(connection, status, response);
}

enum MHD_Result hp_reply_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
    return hp_reply(connection, status, "text/plain; charset=utf-8", hp_strdup(text), strlen(text));
}

enum MHD_Result hp_reply_redirect(struct MHD_Connection *connection, const char *location)
{
    struct MHD_Response *response = response_of("text/plain", hp_strdup(""), 0);
    MHD_add_response_header(response, MHD_HTTP_HEADER_LOCATION, location);
    return send_response(connection, MHD_HTTP_FOUND, response);
}
