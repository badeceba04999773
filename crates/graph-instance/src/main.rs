//! The `graph-instance-controller` binary.

fn main() -> std::process::ExitCode {
    graph_instance::main()
}
