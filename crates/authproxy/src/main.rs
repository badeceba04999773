//! The `authproxy-controller` binary.

fn main() -> std::process::ExitCode {
    authproxy::operator().run(authproxy::control)
}
