//! The tasks, run as a user runs them.

#![cfg(test)]

mod demo;
mod docs;
mod reasons;
mod tools;
