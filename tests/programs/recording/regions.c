/* Named regions through NVIDIA's own NVTX headers. No GPU is involved. */
#include "../common.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <unistd.h>

static NOINLINE void inside(void)
{
    SPIN(0.2);
}

static NOINLINE void outside(void)
{
    SPIN(0.2);
}

static void *end_range(void *range)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static nvtxEventAttributes_t event_named(nvtxDomainHandle_t domain, const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(domain, name)};
}

static void every_form(void)
{
    for (int i = 0; i < 3; i++) {
        CHECK(nvtxRangePushA("outer") == 0);
        CHECK(nvtxRangePushW(L"inner \u00e9\u20ac") == 1);
        nvtxMarkA("mark");
        CHECK(nvtxRangePop() == 1);
        CHECK(nvtxRangePop() == 0);
    }
    CHECK(nvtxRangePop() < 0);

    /* Domains nest apart from each other, so these two cross. */
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t event = event_named(domain, "step");
    CHECK(nvtxDomainIsEnabled(domain));
    double begin = wall_time();
    CHECK(nvtxDomainRangePushEx(domain, &event) == 0);
    sleep_for(0.2);
    CHECK(nvtxRangePushA("crossing") == 0);
    CHECK(nvtxRangePopPayload(domain, NULL, 0) == 0);
    printf("%f\n", wall_time() - begin);
    sleep_for(0.3);
    nvtxRangePop();

    nvtxRangeId_t range = nvtxRangeStartA("handed over");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_range, &range) == 0 && pthread_join(thread, NULL) == 0);
}

static void phases(void)
{
    for (int i = 0; i < 2; i++) {
        outside();
        sleep_for(0.3);
        nvtxRangePushA("wanted");
        inside();
        nvtxRangePop();
    }
    outside();
}

static void *name_itself(void *unused)
{
    nvtxNameOsThreadW((uint32_t)pthread_self(), L"h\u00e9lper");
    return unused;
}

static void named_threads(void)
{
    nvtxNameOsThreadA((uint32_t)getpid(), "replaced");
    nvtxNameOsThreadA((uint32_t)getpid(), "solver");
    nvtxNameOsThreadA(UINT32_MAX, "nobody");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, name_itself, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Real NCCL announces a call before it finds that there is no communicator. */
static void nccl(void)
{
    enum {
        FLOAT32 = 7,
        FLOAT64 = 8
    };
    void *library = dlopen(getenv("NCCL_LIBRARY"), RTLD_NOW);
    CHECK(library != NULL);
    int (*reduce)(void *, void *, size_t, int, int, void *, void *) =
        dlsym(library, "ncclAllReduce");
    int (*send)(void *, size_t, int, int, void *, void *) = dlsym(library, "ncclSend");
    for (size_t count = 1000; count <= 3000; count += 1000)
        CHECK(reduce(NULL, NULL, count, FLOAT32, 0, NULL, NULL) != 0);
    CHECK(send(NULL, 25, FLOAT64, 1, NULL, NULL) != 0);
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"every_form", every_form},
                                            {"phases", phases},
                                            {"nccl", nccl},
                                            {"named_threads", named_threads},
                                            {0}};
    find_scenario(table, argc, argv)->run();
    return 0;
}
