#include "report/launchers.h"

#include <string.h>

static const tc_launcher_program launchers[] = {{"torchrun", true},
                                                {"torch.distributed.run", true},
                                                {"torch.distributed.launch", true},
                                                {"tune", true},
                                                {"mpirun", true},
                                                {"mpiexec", true},
                                                {"horovodrun", true},
                                                {"srun", true},
                                                {"deepspeed"},
                                                {"accelerate"},
                                                {"accelerate.commands.launch"},
                                                {"fabric"},
                                                {"composer"},
                                                {"llamafactory-cli", true, true},
                                                {"lmf", true, true},
                                                {"llamafactory.cli", true, true},
                                                {"swift", true, true},
                                                {"megatron", true, true},
                                                {"axolotl", false, true},
                                                {"trl", false, true},
                                                {"litgpt", false, true}};

static bool is_wrapper(const char *word, const char *program) {
    static const char *const wrappers[] = {"env", "uv", "poetry", "pixi", "run", "nice", "time", "-m", "-u"};
    for (size_t i = 0; i < TC_COUNT_OF(wrappers); i++) {
        if (strcmp(program, wrappers[i]) == 0) {
            return true;
        }
    }
    return strchr(word, '=') || (tc_starts_with(program, "python") && !tc_ends_with(program, ".py"));
}

const tc_launcher_program *tc_launcher_in(const json_t *words) {
    for (size_t at = 0; at < json_array_size(words); at++) {
        const char *word = json_string_value(json_array_get(words, at)), *slash = strrchr(word, '/');
        const char *program = slash ? slash + 1 : word;
        if (is_wrapper(word, program)) {
            continue;
        }
        for (size_t i = 0; i < TC_COUNT_OF(launchers); i++) {
            if (strcmp(program, launchers[i].name) == 0) {
                return &launchers[i];
            }
        }
        break;
    }
    return NULL;
}

bool tc_words_name_nodes(const json_t *words) {
    static const char *const flags[] = {"--nnodes",    "--num_machines", "--num-machines", "--num_nodes",
                                        "--num-nodes", "--hostfile",     "--world_size",   "--config_file"};
    for (size_t at = 0; at < json_array_size(words); at++) {
        for (size_t i = 0; i < TC_COUNT_OF(flags); i++) {
            if (tc_starts_with(json_string_value(json_array_get(words, at)), flags[i])) {
                return true;
            }
        }
    }
    return false;
}
