/* Serves the page and its data on loopback, from one thread. It serves no file by path. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_SERVER_H
#define HP_ANALYSIS_VIEWER_SERVER_SERVER_H

#include "analysis/viewer/server/run_list.h"

struct hp_server;

/* Port 0 is any free one. The list must outlive the server. NULL on failure. */
struct hp_server *hp_server_create(struct hp_run_list *list, uint16_t port, struct hp_error *err);
void hp_server_destroy(struct hp_server *server);

uint16_t hp_server_port(const struct hp_server *server);
const char *hp_server_token(const struct hp_server *server);

/* Returns after SIGINT or SIGTERM. */
void hp_server_run(struct hp_server *server);

#endif
