//! The static type checker.

mod access;
mod calls;
mod unify;

use unify::{bounded, common, join};

use crate::limits::with_stack;
use crate::syntax::{Binder, Element, Kind, Literal, Loop, LoopKind, Node};
use crate::{CompileError, CompileErrorKind, Declarations, Span, Type, suggest};

type Checked<T = Type> = Result<T, CompileError>;

pub(crate) fn check(root: &Node, declarations: &Declarations) -> Checked {
    Checker { declarations, locals: Vec::new() }.node(root).map(|found| unify::settle(&found))
}

struct Checker<'a> {
    declarations: &'a Declarations,
    locals: Vec<Type>,
}

fn mistyped(span: &Span, message: String) -> CompileError {
    CompileError::new(CompileErrorKind::Type, span.clone(), message)
}

fn expected(what: &str, node: &Node, found: &Type) -> CompileError {
    mistyped(&node.span, format!("expected {what}, found {found}"))
}

impl Checker<'_> {
    fn node(&mut self, node: &Node) -> Checked {
        with_stack(|| self.infer(node)).map(bounded)
    }

    fn infer(&mut self, node: &Node) -> Checked {
        match &node.kind {
            Kind::Literal(literal) => Ok(literal_type(literal)),
            Kind::Variable(name) => self.variable(name, &node.span),
            Kind::Local(slot) => Ok(self.locals[*slot].clone()),
            Kind::Select { operand, field, access } => {
                match node.qualified_name().and_then(|name| self.declarations.get(&name)) {
                    Some(declared) => Ok(declared.clone()),
                    None => access::select(&self.node(operand)?, field, *access),
                }
            }
            Kind::Index { operand, index, access } => {
                access::index(&self.node(operand)?, &self.node(index)?, *access, &node.span)
            }
            Kind::List(elements) => {
                let types =
                    elements.iter().map(|element| self.element(element)).collect::<Checked<_>>()?;
                Ok(Type::list(common(types)))
            }
            Kind::Map(entries) => {
                let types =
                    entries.iter().map(|(key, value)| Ok((self.node(key)?, self.element(value)?)));
                let (keys, values) = types.collect::<Checked<_>>()?;
                Ok(Type::map(common(keys), common(values)))
            }
            Kind::Logic { operands, .. } => {
                self.boolean(&operands[0]).and_then(|_| self.boolean(&operands[1]))
            }
            Kind::Conditional(operands) => {
                self.boolean(&operands[0])?;
                let (yes, no) = (self.node(&operands[1])?, self.node(&operands[2])?);
                join(&yes, &no).ok_or_else(|| {
                    mistyped(&node.span, format!("the branches differ: {yes} and {no}"))
                })
            }
            Kind::Call(call) => {
                calls::require_known(call)?;
                let arguments = call
                    .arguments
                    .iter()
                    .map(|argument| self.node(argument))
                    .collect::<Checked<Vec<_>>>()?;
                let result = calls::result(call, &arguments, &node.span)?;
                if call.name.name == "sum" {
                    call.sum_type.get_or_init(|| result.clone());
                }
                Ok(result)
            }
            Kind::Fallback { unwrap, operands } => self.fallback(*unwrap, operands),
            Kind::Bind { binder, operands } => self.bind(*binder, operands),
            Kind::Loop(each) => self.each(each),
        }
    }

    fn variable(&self, name: &str, span: &Span) -> Checked {
        self.declarations.get(name).cloned().ok_or_else(|| CompileError {
            suggestion: suggest(name, self.declarations.names()).map(str::to_owned),
            ..CompileError::new(
                CompileErrorKind::UnknownIdentifier,
                span.clone(),
                format!("unknown identifier `{name}`"),
            )
        })
    }

    fn boolean(&mut self, node: &Node) -> Checked {
        match self.node(node)? {
            Type::Bool | Type::Dyn | Type::Unconstrained => Ok(Type::Bool),
            found => Err(expected("bool", node, &found)),
        }
    }

    /// The type inside an optional.
    fn content(&mut self, node: &Node) -> Checked {
        match self.node(node)? {
            Type::Optional(content) => Ok(Type::clone(&content)),
            Type::Dyn | Type::Unconstrained => Ok(Type::Dyn),
            found => Err(expected("an optional, such as `a.?b`", node, &found)),
        }
    }

    fn element(&mut self, element: &Element) -> Checked {
        if element.optional { self.content(&element.node) } else { self.node(&element.node) }
    }

    fn fallback(&mut self, unwrap: bool, [first, second]: &[Node; 2]) -> Checked {
        let content = self.content(first)?;
        let other = if unwrap { self.node(second)? } else { self.content(second)? };
        let joined =
            join(&content, &other).ok_or_else(|| expected(&content.to_string(), second, &other))?;
        Ok(if unwrap { joined } else { Type::optional(joined) })
    }

    fn bind(&mut self, binder: Binder, [value, body]: &[Node; 2]) -> Checked {
        let local = if binder == Binder::Bind { self.node(value)? } else { self.content(value)? };
        self.locals.push(local);
        let result =
            if binder == Binder::OptFlatMap { self.content(body)? } else { self.node(body)? };
        self.locals.pop();
        Ok(if binder == Binder::Bind { result } else { Type::optional(result) })
    }

    fn each(&mut self, each: &Loop) -> Checked {
        let range = self.node(&each.range)?;
        let (key, value) = match &range {
            Type::List(element) => (Type::Int, Type::clone(element)),
            _ if each.kind == LoopKind::SortBy && range.element().is_none() => {
                return Err(expected("a list", &each.range, &range));
            }
            Type::Map(key, value) => (Type::clone(key), Type::clone(value)),
            Type::Object(_) => (Type::String, Type::Dyn),
            Type::Dyn | Type::Unconstrained => (Type::Dyn, Type::Dyn),
            found => return Err(expected("a list or a map", &each.range, found)),
        };
        let single = if matches!(range, Type::List(_)) { value.clone() } else { key.clone() };
        let outer = self.locals.len();
        self.locals.extend(if each.pairs {
            vec![key.clone(), value]
        } else {
            vec![single.clone()]
        });
        if let Some(filter) = &each.filter {
            self.boolean(filter)?;
        }
        let result = match each.kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => self.boolean(&each.body)?,
            LoopKind::Filter => self.boolean(&each.body).map(|_| Type::list(single))?,
            LoopKind::Map => Type::list(self.node(&each.body)?),
            LoopKind::SortBy => match self.node(&each.body)? {
                found if unify::is_ordered(&found) => Type::list(single),
                found => return Err(expected("a key that can be ordered", &each.body, &found)),
            },
            LoopKind::TransformMap => Type::map(key, self.node(&each.body)?),
            LoopKind::TransformMapEntry => match self.node(&each.body)? {
                entries @ Type::Map(..) => entries,
                Type::Dyn | Type::Unconstrained | Type::Object(_) => {
                    Type::map(Type::Dyn, Type::Dyn)
                }
                found => return Err(expected("a map", &each.body, &found)),
            },
        };
        self.locals.truncate(outer);
        Ok(result)
    }
}

fn literal_type(literal: &Literal) -> Type {
    match literal {
        Literal::Null => Type::Null,
        Literal::Bool(_) => Type::Bool,
        Literal::Int(_) => Type::Int,
        Literal::Uint(_) => Type::Uint,
        Literal::Double(_) => Type::Double,
        Literal::String(_) => Type::String,
        Literal::Bytes(_) => Type::Bytes,
        Literal::Type(_) => Type::Opaque("type"),
    }
}
