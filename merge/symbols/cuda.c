#include "merge/symbols/cuda.h"

#include <ctype.h>
#include <string.h>

/* What follows the first of `prefixes` that `text` starts with, or NULL. */
static const char *after_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return text + strlen(*prefixes);
    return NULL;
}

static bool is_entry_point(const char *name, const char *const *prefixes)
{
    const char *rest = after_any(name, prefixes);
    return rest && isupper((unsigned char)*rest);
}

bool hp_cuda_is_internal(const struct hp_run *run, uint32_t function, uint32_t call)
{
    static const char *const modules[] = {"libcuda.so", "libcudart", "libcupti", "libhprof-cuda",
                                          NULL};
    static const char *const internals[] = {"cudart::",
                                            "libcudart_static_",
                                            "__cudart",
                                            "__cudaLaunch",
                                            "__cudaP",
                                            "__cudaRegister",
                                            "__cudaGetKernel",
                                            "__device_stub_",
                                            "__wrapper__device_stub_",
                                            NULL};
    static const char *const runtime[] = {"cuda", NULL};
    const char *name = hp_run_text(run, run->functions.items[function].name);
    const char *leaf = hp_run_text(run, run->functions.items[call].name);
    if (after_any(hp_run_text(run, run->functions.items[function].module), modules) ||
        after_any(name, internals) || strstr(name, "::__wrapper__device_stub_"))
        return true;
    /* The runtime is linked statically, and a program may have a cudaCheck of its own. So a name
     * like the runtime's counts only above a call of that name, or above the driver. */
    leaf += strspn(leaf, "_");
    size_t stem = strcspn(name, "<_");
    if (stem == strcspn(leaf, "_") && strncmp(name, leaf, stem) == 0)
        return true;
    static const char *const verbs[] = {"cudaLaunch",
                                        "cudaMalloc",
                                        "cudaMemcpy",
                                        "cudaMemset",
                                        "cudaFree",
                                        "cudaGraphLaunch",
                                        "cudaHostAlloc",
                                        "cudaDeviceSynchronize",
                                        "cudaStreamSynchronize",
                                        "cudaEventSynchronize",
                                        NULL};
    return after_any(name, verbs) && (!is_entry_point(leaf, runtime) || strchr(name, '<'));
}

bool hp_cuda_is_library(const struct hp_run *run, uint32_t function)
{
    static const char *const modules[] = {"libcublas",   "libcudnn",  "libcufft",    "libnvinfer",
                                          "libcusparse", "libcurand", "libcusolver", "libcutensor",
                                          "libnccl.",    NULL};
    /* For static linking. These are the libraries' own families of names, since programs have
     * helpers such as cublasCheck. */
    static const char *const names[] = {
        "cublasLtMatmul",  "cublasGemm",   "cufftExec",        "cufftXtExec",    "cufftPlan",
        "cufftMakePlan",   "cudnnBackend", "cudnnConvolution", "cudnnBatchNorm", "cudnnPooling",
        "cudnnActivation", "cudnnSoftmax", "cudnnRNN",         "nvinfer1::",     NULL};
    static const char *const blas[] = {"cublasS", "cublasD", "cublasC", "cublasZ", "cublasH", NULL};
    const struct hp_function_row *row = &run->functions.items[function];
    const char *name = hp_run_text(run, row->name), *routine = after_any(name, blas);
    if (row->kind != HP_FRAME_CODE && row->kind != HP_FRAME_LABEL)
        return false;
    return after_any(hp_run_text(run, row->module), modules) || after_any(name, names) ||
           (routine && (strstr(routine, "_v2") || strncmp(routine, "gemm", 4) == 0));
}

bool hp_cuda_communicates(const struct hp_run *run, uint32_t node)
{
    static const char *const kernels[] = {"ncclDevKernel_", "ncclSymkDevKernel_",
                                          "ncclSymDevKernel_", "ncclKernel_", NULL};
    const char *name = hp_run_text(run, run->functions.items[run->nodes.items[node].function].name);
    name = strstr(name, "nccl");
    return name && after_any(name, kernels);
}
