#include "sampler/unwind/link_rules.h"

/* NULL if the rule has none for the register. */
static const struct value_rule *rule_for(const struct rule *rule, unsigned target)
{
    for (size_t i = 0; i < rule->saved_count; i++) {
        if (rule->saved[i].target == target)
            return &rule->saved[i];
    }
    return NULL;
}

static bool is_in_register(const struct value_rule *value, unsigned number)
{
    return value && !value->ops && !value->is_in_memory && value->base == number && !value->offset;
}

static bool is_slot(const struct value_rule *value)
{
    return value && !value->ops && value->is_in_memory && value->base == BASE_CFA;
}

static bool switches_stacks(const struct machine_info *info, const struct rule *rule)
{
    const struct value_rule *sp = rule_for(rule, info->sp);
    return sp && !is_in_register(sp, BASE_CFA);
}

bool link_rule_is_of_entry(enum machine machine, const struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    return is_in_register(&rule->cfa, info->sp) &&
           is_in_register(rule_for(rule, info->pc), arch_of(machine)->link_register);
}

bool link_rule_cover_slot(enum machine machine, struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    const struct value_rule *link = rule_for(rule, info->pc);
    if (!is_slot(link) || link->offset != (int32_t)info->word_size || switches_stacks(info, rule))
        return false;
    int32_t pushed = 2 * (int32_t)info->word_size;
    rule->cfa.offset += pushed;
    for (struct value_rule *saved = rule->saved; saved < rule->saved + rule->saved_count; saved++)
        saved->offset -= is_slot(saved) ? pushed : 0;
    return true;
}

bool link_rule_refutes(enum machine machine, const struct rule *proved, const struct rule *table)
{
    const struct machine_info *info = machine_info(machine);
    const struct value_rule *link = rule_for(table, info->pc), *fp = rule_for(table, info->fp);
    bool keeps_fp = is_in_register(rule_for(proved, info->fp), info->fp);
    bool is_linked = is_in_register(link, arch_of(machine)->link_register);
    /* Code that keeps its return address elsewhere, or switches stacks, was written by hand. */
    if ((!is_linked && !is_slot(link)) || switches_stacks(info, table))
        return false;
    if (table->cfa.base == info->fp)
        return keeps_fp;
    if (table->cfa.base != info->sp)
        return false;
    if (proved->cfa.base != info->sp)
        return link_rule_is_of_entry(machine, table);
    return table->cfa.offset != proved->cfa.offset ||
           (!fp && !keeps_fp && rule_for(proved, info->fp)) ||
           (!is_linked && table->cfa.offset + link->offset < 0);
}
