//! Libraries write an option's plain name in backticks. Here it becomes the flag that the user would type.

use clap::{Command, CommandFactory};
use pellucid_engine::Field;
use pellucid_problem::Problem;

use crate::Cli;

/// `top_p` becomes `top-p`.
pub fn flag_name(field: &str) -> &'static str {
    // Clap keeps names for the program's life, and these are few.
    field.replace('_', "-").leak()
}

/// Spells an option that an error lists. One that is no flag, such as `prompt`, stays as it is.
pub fn as_flag(option: &str) -> String {
    fn has_flag(command: &Command, name: &str) -> bool {
        command.get_arguments().any(|flag| flag.get_long() == Some(name))
            || command.get_subcommands().any(|command| has_flag(command, name))
    }
    let name = option.replace('_', "-");
    if has_flag(&Cli::command(), &name) { format!("--{name}") } else { format!("`{option}`") }
}

/// A warning or a field's help, with its request fields as flags. These texts list no options of their own.
pub fn fields_as_flags(text: &str) -> String {
    let problem = Field::all().iter().fold(Problem::new(text), |problem, field| problem.about(field.name));
    problem.spelled(|field| format!("--{}", field.replace('_', "-")))
}

#[cfg(test)]
mod tests {
    use super::{as_flag, fields_as_flags};

    #[test]
    fn only_an_option_that_has_a_flag_becomes_one() {
        assert_eq!(["top_p", "ban_file", "prompt"].map(as_flag), ["--top-p", "--ban-file", "`prompt`"]);
    }

    #[test]
    fn words_and_paths_stay() {
        let text = fields_as_flags("`min_tokens` is 9 in runs/top_p, so stop at `nine`");
        assert_eq!(text, "--min-tokens is 9 in runs/top_p, so stop at `nine`");
    }
}
