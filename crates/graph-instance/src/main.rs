//! The `graph-instance-controller` program.

fn main() -> std::process::ExitCode {
    graph_instance::run()
}
