//! The `stack-controller` binary.

fn main() -> std::process::ExitCode {
    stack::main()
}
