//! The `authproxy-controller` binary.

fn main() -> std::process::ExitCode {
    authproxy::main()
}
