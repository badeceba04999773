//! Calls whose arguments are not plain values: loops, bindings, `has` and conditions.

use cel::IdedExpr;
use cel::common::ast::Expr;

use super::lower::{Lowered, Lowerer, malformed, resolve};
use super::{Access, Binder, Element, Kind, Literal, Loop, LoopKind, METHOD_MACROS, Node};
use crate::library::{CONDITION_FIELDS, CONDITION_STATUSES, Style};
use crate::{CompileError, Name, Span, suggest};

impl<'a> Lowerer<'a> {
    pub(super) fn global(
        &mut self,
        name: Name,
        arguments: &'a [IdedExpr],
        span: &Span,
    ) -> Lowered<Kind> {
        let lowered = match (name.name.as_str(), arguments) {
            ("has", [argument]) => return presence_test(self.node(argument)?),
            ("cel.bind", [local, value, body]) => {
                let value = self.node(value)?;
                return self.bind(Binder::Bind, local, value, body);
            }
            ("has" | "cel.bind", _) => return Err(wrong_count(&name)),
            ("runtime.newCondition", [fields]) => vec![self.condition_fields(fields)?],
            _ => arguments.iter().map(|argument| self.node(argument)).collect::<Lowered<_>>()?,
        };
        if name.name == "omit" {
            self.features.omit.get_or_insert(span.clone());
        } else if name.name.starts_with("runtime.") {
            self.features.runtime.get_or_insert(span.clone());
        }
        if let ("runtime.condition", [object, wanted]) = (name.name.as_str(), &lowered[..])
            && matches!(&object.kind, Kind::Variable(variable) if variable == "schema")
        {
            self.features.schema_condition_types.extend(string_literal(wanted));
        }
        Ok(resolve(name, Style::Global, lowered))
    }

    pub(super) fn method(
        &mut self,
        name: Name,
        receiver: Node,
        arguments: &'a [IdedExpr],
    ) -> Lowered<Kind> {
        let (kind, locals) = match (name.name.as_str(), arguments) {
            (or @ ("or" | "orValue"), [other]) => {
                return Ok(Kind::Fallback {
                    unwrap: or == "orValue",
                    operands: Box::new([receiver, self.node(other)?]),
                });
            }
            ("optMap", [local, body]) => return self.bind(Binder::OptMap, local, receiver, body),
            ("optFlatMap", [local, body]) => {
                return self.bind(Binder::OptFlatMap, local, receiver, body);
            }
            ("all", [locals @ .., _]) => (LoopKind::All, locals),
            ("exists", [locals @ .., _]) => (LoopKind::Exists, locals),
            ("existsOne" | "exists_one", [locals @ .., _]) => (LoopKind::ExistsOne, locals),
            ("filter", [_, _]) => (LoopKind::Filter, &arguments[..1]),
            ("sortBy", [_, _]) => (LoopKind::SortBy, &arguments[..1]),
            ("map", [_, _] | [_, _, _]) => (LoopKind::Map, &arguments[..1]),
            ("transformList", [_, _, _] | [_, _, _, _]) => (LoopKind::Map, &arguments[..2]),
            ("transformMap", [_, _, _] | [_, _, _, _]) => (LoopKind::TransformMap, &arguments[..2]),
            ("transformMapEntry", [_, _, _] | [_, _, _, _]) => {
                (LoopKind::TransformMapEntry, &arguments[..2])
            }
            (other, _) if METHOD_MACROS.contains(&other) => return Err(wrong_count(&name)),
            _ => {
                let rest = arguments.iter().map(|argument| self.node(argument));
                let all = std::iter::once(Ok(receiver)).chain(rest).collect::<Lowered<_>>()?;
                return Ok(resolve(name, Style::Method, all));
            }
        };
        let (1 | 2, [filter @ .., body]) = (locals.len(), &arguments[locals.len()..]) else {
            return Err(wrong_count(&name));
        };
        let outer = self.declare(locals)?;
        let filter = filter.first().map(|filter| self.node(filter)).transpose()?;
        let body = self.node(body)?;
        self.locals.truncate(outer);
        Ok(Kind::Loop(Box::new(Loop {
            kind,
            range: receiver,
            pairs: locals.len() == 2,
            filter,
            body,
        })))
    }

    fn bind(
        &mut self,
        binder: Binder,
        local: &'a IdedExpr,
        value: Node,
        body: &'a IdedExpr,
    ) -> Lowered<Kind> {
        let outer = self.declare(std::slice::from_ref(local))?;
        let body = self.node(body)?;
        self.locals.truncate(outer);
        Ok(Kind::Bind { binder, operands: Box::new([value, body]) })
    }

    /// Brings locals into scope, and returns how many there were before.
    fn declare(&mut self, locals: &'a [IdedExpr]) -> Lowered<usize> {
        let outer = self.locals.len();
        for local in locals {
            match &local.expr {
                Expr::Ident(name) if self.locals[outer..].contains(&name.as_str()) => {
                    return Err(malformed(
                        self.token(local),
                        format!("both variables are named `{name}`"),
                    ));
                }
                Expr::Ident(name) if !name.starts_with('.') => self.locals.push(name),
                _ => {
                    return Err(malformed(
                        self.node(local)?.span,
                        "expected the name of a new variable",
                    ));
                }
            }
        }
        Ok(outer)
    }

    /// The argument of `runtime.newCondition`, with its bare keys turned into strings.
    fn condition_fields(&mut self, argument: &'a IdedExpr) -> Lowered {
        let Expr::Map(map) = &argument.expr else {
            return Err(malformed(
                self.node(argument)?.span,
                "`runtime.newCondition` takes a map literal",
            ));
        };
        let span = self.bracketed(argument);
        let kind = self.map(map, |this, key| match &key.expr {
            Expr::Ident(name) => Ok(Node {
                kind: Kind::Literal(Literal::String(name.clone())),
                span: this.token(key),
            }),
            _ => Err(malformed(
                this.node(key)?.span,
                "a condition's keys are written bare, as in `{type: 'Ready'}`",
            )),
        })?;
        if let Kind::Map(entries) = &kind {
            self.features.new_condition_types.extend(literal_condition_type(entries, &span)?);
        }
        Ok(Node { kind, span })
    }
}

/// Checks all that is known of a new condition before it runs, and returns its type if literal.
fn literal_condition_type(entries: &[(Node, Element)], span: &Span) -> Lowered<Option<Name>> {
    let mut seen = Vec::new();
    let mut condition_type = None;
    for (key, value) in
        entries.iter().filter_map(|(key, value)| Some((string_literal(key)?, &value.node)))
    {
        if !CONDITION_FIELDS.contains(&key.name.as_str()) {
            let message = format!(
                "a condition has no `{}`, only `type`, `status`, `reason` and `message`",
                key.name
            );
            let suggestion = suggest(&key.name, CONDITION_FIELDS).map(str::to_owned);
            return Err(CompileError { suggestion, ..malformed(key.span, message) });
        }
        if seen.contains(&key.name) {
            return Err(malformed(key.span, format!("`{}` is given twice", key.name)));
        }
        match (key.name.as_str(), string_literal(value)) {
            ("type", Some(text)) if text.name.is_empty() => {
                return Err(malformed(text.span, "a condition's type must not be empty"));
            }
            ("type", text) => condition_type = text,
            ("status", Some(text)) if !CONDITION_STATUSES.contains(&text.name.as_str()) => {
                return Err(malformed(
                    text.span,
                    "a condition's status must be `True`, `False` or `Unknown`",
                ));
            }
            _ => {}
        }
        seen.push(key.name);
    }
    match ["type", "status"].into_iter().find(|required| !seen.iter().any(|key| key == required)) {
        Some(missing) => Err(malformed(span.clone(), format!("a condition needs a `{missing}`"))),
        None => Ok(condition_type),
    }
}

fn presence_test(argument: Node) -> Lowered<Kind> {
    match argument.kind {
        Kind::Select { operand, field, access: Access::Required } => {
            Ok(Kind::Select { operand, field, access: Access::Test })
        }
        _ => Err(malformed(argument.span, "`has` takes a field selection, as in `has(a.b)`")),
    }
}

fn string_literal(node: &Node) -> Option<Name> {
    match &node.kind {
        Kind::Literal(Literal::String(text)) => {
            Some(Name { name: text.clone(), span: node.span.clone() })
        }
        _ => None,
    }
}

fn wrong_count(name: &Name) -> CompileError {
    malformed(name.span.clone(), format!("`{}` has the wrong number of arguments", name.name))
}
