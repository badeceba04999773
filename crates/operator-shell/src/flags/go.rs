//! Makes clap accept what Go's `flag` package accepts, since upstream's manifests are written for that.

use std::{env, ffi::OsString};

use clap::{Arg, ArgAction, builder::Resettable};

/// Gives a flag its environment form, and lets a switch take `=false`.
pub(crate) fn go_spellings(mut arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let variable =
        arg.get_env().map_or_else(|| long.replace('-', "_").to_uppercase().into(), OsString::from);
    // Charts render an unset value as an empty variable.
    let is_empty = env::var_os(&variable).is_some_and(|value| value.is_empty());
    arg =
        if is_empty { arg.env(Resettable::Reset) } else { arg.env(variable).hide_env_values(true) };

    if matches!(arg.get_action(), ArgAction::SetTrue) {
        if arg.get_default_values().is_empty() {
            arg = arg.default_value("false");
        }
        arg = arg
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(super::boolean);
    }
    arg
}

/// Rewrites `-flag` as `--flag`. The word after a flag that takes a value is left alone, whatever it looks like.
pub(crate) fn normalize(
    command: &clap::Command,
    words: impl IntoIterator<Item = OsString>,
) -> Vec<OsString> {
    let mut words = words.into_iter();
    let mut normal = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) =
            word.to_str().and_then(|word| word.strip_prefix("--").or(word.strip_prefix('-')))
        else {
            normal.push(word);
            continue;
        };
        let name = flag.split_once('=').map_or(flag, |(name, _)| name);
        let known = command.get_arguments().find(|arg| arg.get_long() == Some(name));
        if known.is_none() && !matches!(name, "help" | "version") {
            normal.push(word);
            continue;
        }
        let mut spelled = OsString::from(format!("--{flag}"));
        let takes_next =
            |arg: &Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
        if name == flag
            && known.is_some_and(takes_next)
            && let Some(value) = words.next()
        {
            spelled.push("=");
            spelled.push(value);
        }
        normal.push(spelled);
    }
    normal
}
