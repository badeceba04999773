//! The `doresource-controller` binary.

fn main() -> std::process::ExitCode {
    doresource::main()
}
