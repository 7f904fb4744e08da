#include "base/synonyms.h"

#include "base/text.h"

#include <string.h>

/* Lightning's and Composer's precisions, Keras's policies, PyTorch's dtypes, and transformers' `optim` and
 * `attn_implementation`. */
static const struct {
    const char *key, *choice, *words[6];
} rows[] = {
    {"precision", "amp-bf16", {"bf16-mixed", "mixed_bfloat16", "mixed-bf16", "bf16-amp"}},
    {"precision", "amp-fp16", {"16-mixed", "fp16-mixed", "mixed_float16", "mixed-fp16", "fp16-amp", "16"}},
    {"precision", "bf16", {"bf16-true", "bfloat16", "torch.bfloat16"}},
    {"precision", "fp16", {"16-true", "float16", "torch.float16", "half"}},
    {"precision", "fp32", {"32-true", "32", "float32", "torch.float32"}},
    {"precision", "fp64", {"64-true", "64", "float64", "torch.float64", "double"}},
    {"precision", "fp8", {"float8", "amp_fp8", "transformer-engine"}},
    {"optimizer", "adamw", {"adamw_torch", "adamw_torch_fused", "adamw_apex_fused", "adamw_hf"}},
    {"optimizer", "adamw-8bit", {"adamw_bnb_8bit", "adamw_torch_8bit"}},
    {"optimizer", "adamw-4bit", {"adamw_torch_4bit"}},
    {"optimizer", "lion", {"lion_32bit"}},
    {"attention", "flash2", {"flash_attention_2", "fa2"}},
    {"attention", "flash3", {"flash_attention_3", "fa3"}},
    {"framework", "pytorch", {"torch"}},
    {"framework", "tensorflow", {"tf"}},
    {"strategy", "data-parallel", {"ddp"}},
    {"market", "spot", {"preemptible"}},
};

const char *tc_synonym(const char *key, const char *word) {
    for (size_t row = 0; row < TC_COUNT_OF(rows); row++) {
        for (size_t i = 0; i < TC_COUNT_OF(rows[row].words) && rows[row].words[i]; i++) {
            if (strcmp(rows[row].key, key) == 0 && tc_same_name(rows[row].words[i], word)) {
                return rows[row].choice;
            }
        }
    }
    return word;
}
