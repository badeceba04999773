//! The evaluator: a walk over the tree that pays for each step.

mod access;
mod failure;
mod loops;

pub(crate) use failure::Failure;
use failure::Located;

use crate::limits::with_stack;
use crate::meter::{Fault, Meter, within};
use crate::syntax::{Binder, Call, Element, Kind, Literal, Node};
use crate::value::{Entries, Key, Value};
use crate::{Limit, Type, Variables};

type Evaluated<'a, T = Value<'a>> = Result<T, Failure<'a>>;

pub(crate) fn evaluate<'a>(
    root: &'a Node,
    variables: &'a Variables,
    meter: &Meter,
) -> Evaluated<'a> {
    Evaluator { variables, meter, locals: Vec::new() }.node(root)
}

struct Evaluator<'a, 'm> {
    variables: &'a Variables,
    meter: &'m Meter,
    /// A bound value that failed is an error only where it is used, as with cel-go's lazy bindings.
    locals: Vec<Evaluated<'a>>,
}

impl<'a> Evaluator<'a, '_> {
    fn node(&mut self, node: &'a Node) -> Evaluated<'a> {
        self.meter.charge(1).at(node)?;
        let value = with_stack(|| self.step(node))?;
        within(value.depth(), Limit::ValueNesting).at(node)?;
        Ok(value)
    }

    fn step(&mut self, node: &'a Node) -> Evaluated<'a> {
        let meter = self.meter;
        match &node.kind {
            Kind::Literal(literal) => self.literal(literal).at(node),
            Kind::Variable(name) => {
                let variable =
                    self.variables.get(name).ok_or(Fault::Pending("no such attribute")).at(node)?;
                Value::of_variable(meter, variable).at(node)
            }
            Kind::Local(slot) => self.locals[*slot].clone(),
            Kind::Select { operand, field, access } => match self.variables.qualified(node) {
                Some(variable) => Value::of_variable(meter, variable).at(node),
                None => {
                    access::get(meter, &self.node(operand)?, &Value::borrowed(&field.name), *access)
                        .at(node)
                }
            },
            Kind::Index { operand, index, access } => {
                access::get(meter, &self.node(operand)?, &self.node(index)?, *access).at(node)
            }
            Kind::List(elements) => {
                let items = elements.iter().filter_map(|element| self.element(element).transpose());
                Value::list(meter, items.collect::<Evaluated<_>>()?).at(node)
            }
            Kind::Map(entries) => self.map(entries, node),
            Kind::Logic { decisive, operands } => {
                decide(*decisive, operands.iter().map(|operand| self.boolean(operand)))
                    .map(Value::Bool)
            }
            Kind::Conditional(operands) => {
                let branch = if self.boolean(&operands[0])? { &operands[1] } else { &operands[2] };
                self.node(branch)
            }
            Kind::Call(call) => self.call(call, node),
            Kind::Fallback { unwrap, operands } => match self.content(&operands[0])? {
                Some(content) if *unwrap => Ok(content),
                Some(content) => Ok(Value::optional(Some(content))),
                None if *unwrap => self.node(&operands[1]),
                None => self.content(&operands[1]).map(Value::optional),
            },
            Kind::Bind { binder, operands } => self.bind(*binder, operands),
            Kind::Loop(each) => self.each(each, node),
        }
    }

    fn literal(&self, literal: &'a Literal) -> Result<Value<'a>, Fault> {
        Ok(match literal {
            Literal::Null => Value::Null,
            Literal::Bool(value) => Value::Bool(*value),
            Literal::Int(value) => Value::Int(*value),
            Literal::Uint(value) => Value::Uint(*value),
            Literal::Double(value) => Value::Double(*value),
            Literal::String(text) => Value::borrowed(text),
            Literal::Bytes(bytes) => Value::bytes(self.meter, bytes)?,
            Literal::Type(name) => Value::Type(name),
        })
    }

    fn boolean(&mut self, node: &'a Node) -> Evaluated<'a, bool> {
        self.node(node)?.as_bool().at(node)
    }

    fn content(&mut self, node: &'a Node) -> Evaluated<'a, Option<Value<'a>>> {
        self.node(node)?.as_optional().at(node)
    }

    fn element(&mut self, element: &'a Element) -> Evaluated<'a, Option<Value<'a>>> {
        if element.optional {
            self.content(&element.node)
        } else {
            self.node(&element.node).map(Some)
        }
    }

    /// As in cel-go, the last of two equal keys wins, and an empty optional removes an earlier one.
    fn map(&mut self, entries: &'a [(Node, Element)], node: &'a Node) -> Evaluated<'a> {
        let mut built = Entries::new();
        for (key_node, element) in entries {
            let key = Key::new(self.meter, self.node(key_node)?).at(key_node)?;
            match self.element(element)? {
                Some(value) => built.insert(key, value),
                None => built.remove(&key),
            };
        }
        Value::map(self.meter, built).at(node)
    }

    fn call(&mut self, call: &'a Call, node: &'a Node) -> Evaluated<'a> {
        let arguments = call
            .arguments
            .iter()
            .map(|argument| self.node(argument))
            .collect::<Evaluated<Vec<_>>>()?;
        self.meter.scan(arguments.iter().map(Value::text_length).sum()).at(node)?;
        if matches!(&arguments[..], [Value::List(list)] if list.len() == 0) {
            match call.sum_type.get() {
                Some(Type::Uint) => return Ok(Value::Uint(0)),
                Some(Type::Double) => return Ok(Value::Double(0.0)),
                Some(Type::Duration) => return Ok(Value::Duration(0)),
                _ => {}
            }
        }
        for function in call.candidates {
            match (function.run)(self.meter, &arguments) {
                Err(Fault::NoOverload) => {}
                Ok(result) if function.name == "sort" => return Ok(result),
                result => {
                    let inherited = arguments.iter().any(Value::is_ordered_by_map);
                    return result.map(|result| result.ordered_by_map(inherited)).at(node);
                }
            }
        }
        Err(Failure::no_overload(node, arguments.iter().map(Value::type_name).collect()))
    }

    fn bind(&mut self, binder: Binder, [value, body]: &'a [Node; 2]) -> Evaluated<'a> {
        let local = match binder {
            Binder::Bind => self.node(value),
            Binder::OptMap | Binder::OptFlatMap => match self.content(value)? {
                Some(content) => Ok(content),
                None => return Ok(Value::Optional(None)),
            },
        };
        if local.as_ref().is_err_and(Failure::is_limit) {
            return local;
        }
        let result = self.with_locals([local], |this| this.node(body))?;
        match binder {
            Binder::Bind => Ok(result),
            Binder::OptMap => Ok(Value::optional(Some(result))),
            Binder::OptFlatMap => result.as_optional().map(Value::optional).at(body),
        }
    }

    fn with_locals<T>(
        &mut self,
        locals: impl IntoIterator<Item = Evaluated<'a>>,
        scope: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.locals.len();
        self.locals.extend(locals);
        let result = scope(self);
        self.locals.truncate(outer);
        result
    }
}

/// `&&`, `||`, `all` and `exists`: one `decisive` operand settles the result, even after an error.
fn decide<'a>(
    decisive: bool,
    operands: impl Iterator<Item = Evaluated<'a, bool>>,
) -> Evaluated<'a, bool> {
    let mut first_failure = None;
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(decisive),
            Ok(_) => {}
            Err(failure) if failure.is_limit() => return Err(failure),
            Err(failure) => _ = first_failure.get_or_insert(failure),
        }
    }
    first_failure.map_or(Ok(!decisive), Err)
}
