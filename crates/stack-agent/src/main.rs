//! Runs Pulumi in a workspace for the stack controller.

fn main() -> std::process::ExitCode {
    stack_agent::main()
}
