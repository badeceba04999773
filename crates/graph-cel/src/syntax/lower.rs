//! Turns the parser's tree into ours: resolves locals and functions, and records what is used.

use std::sync::OnceLock;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, EntryExpr, Expr, LiteralValue, MapExpr, SelectExpr, SourceInfo, operators,
};

use super::parse::exceeded;
use super::positions::Positions;
use super::{Access, Call, Element, Kind, Literal, Node, Tree};
use crate::library::{self, Style};
use crate::{CompileError, CompileErrorKind, Declarations, Features, Limit, Name, Span};

const TYPE_NAMES: [&str; 11] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];

pub(super) type Lowered<T = Node> = Result<T, CompileError>;

pub(super) fn lower(
    root: &IdedExpr,
    offsets: &SourceInfo,
    positions: &Positions<'_>,
    declarations: &Declarations,
) -> Lowered<Tree> {
    let mut lowerer = Lowerer {
        offsets,
        positions,
        declarations,
        locals: Vec::new(),
        depth: 0,
        free_variables: Vec::new(),
        features: Features::default(),
    };
    let root = lowerer.node(root)?;
    Ok(Tree { root, free_variables: lowerer.free_variables, features: lowerer.features })
}

pub(super) fn malformed(span: Span, message: impl Into<String>) -> CompileError {
    CompileError::new(CompileErrorKind::Syntax, span, message)
}

pub(super) struct Lowerer<'a> {
    offsets: &'a SourceInfo,
    positions: &'a Positions<'a>,
    declarations: &'a Declarations,
    pub locals: Vec<&'a str>,
    depth: usize,
    free_variables: Vec<Name>,
    pub features: Features,
}

impl<'a> Lowerer<'a> {
    pub(super) fn token(&self, expr: &IdedExpr) -> Span {
        self.offsets.offset_for(expr.id).map_or(0..0, |offsets| self.positions.token(offsets))
    }

    /// The span from an opening bracket to its partner.
    pub(super) fn bracketed(&self, expr: &IdedExpr) -> Span {
        let start = self.token(expr).start;
        start..self.positions.after_closer(start)
    }

    pub(super) fn node(&mut self, expr: &'a IdedExpr) -> Lowered {
        let token = self.token(expr);
        if self.depth > Limit::ExpressionNesting.maximum() {
            return Err(exceeded(Limit::ExpressionNesting, token));
        }
        self.depth += 1;
        let node = match &expr.expr {
            Expr::Literal(literal) => self.literal(literal, token),
            Expr::Ident(name) => Node { kind: self.identifier(name, &token), span: token },
            Expr::Select(select) => self.select(select, &token)?,
            Expr::List(list) => {
                let mut elements = Vec::with_capacity(list.elements.len());
                for (index, element) in list.elements.iter().enumerate() {
                    let optional = list.optional_indices.binary_search(&index).is_ok();
                    elements.push(Element { node: self.node(element)?, optional });
                }
                Node { kind: Kind::List(elements), span: self.bracketed(expr) }
            }
            Expr::Map(map) => Node { kind: self.map(map, Self::node)?, span: self.bracketed(expr) },
            Expr::Call(call) if is_operator(&call.func_name) => self.operator(call, token)?,
            Expr::Call(call) => self.call(call, &self.bracketed(expr))?,
            _ => {
                return Err(malformed(
                    self.bracketed(expr),
                    "messages cannot be built; write a map instead",
                ));
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    fn literal(&self, literal: &LiteralValue, token: Span) -> Node {
        let literal = match literal {
            LiteralValue::Null => Literal::Null,
            LiteralValue::Boolean(value) => Literal::Bool(*value.inner()),
            LiteralValue::Int(value) => Literal::Int(*value.inner()),
            LiteralValue::UInt(value) => Literal::Uint(*value.inner()),
            LiteralValue::Double(value) => Literal::Double(*value.inner()),
            LiteralValue::String(value) => Literal::String(value.inner().to_owned()),
            LiteralValue::Bytes(value) => Literal::Bytes(value.inner().to_vec()),
        };
        let negative = matches!(literal, Literal::Int(..0))
            || matches!(literal, Literal::Double(value) if value < 0.0);
        Node {
            kind: Kind::Literal(literal),
            span: if negative { self.positions.with_sign(token) } else { token },
        }
    }

    fn identifier(&mut self, name: &str, span: &Span) -> Kind {
        if let Some(slot) = self.locals.iter().rposition(|local| *local == name) {
            return Kind::Local(slot);
        }
        // A leading dot skips locals.
        let name = name.trim_start_matches('.');
        if let Some(type_name) = TYPE_NAMES.iter().find(|known| **known == name)
            && self.declarations.get(name).is_none()
        {
            return Kind::Literal(Literal::Type(type_name));
        }
        self.free_variables.push(Name { name: name.to_owned(), span: span.clone() });
        Kind::Variable(name.to_owned())
    }

    fn select(&mut self, select: &'a SelectExpr, dot: &Span) -> Lowered {
        let node = self.field(&select.operand, dot, &select.field, Access::Required)?;
        let type_name = match select.field.as_str() {
            "Timestamp" => "google.protobuf.Timestamp",
            "Duration" => "google.protobuf.Duration",
            _ => return Ok(node),
        };
        if node.qualified_name().is_none_or(|name| name != type_name) {
            return Ok(node);
        }
        self.free_variables.pop();
        Ok(Node { kind: Kind::Literal(Literal::Type(type_name)), span: node.span })
    }

    fn field(&mut self, operand: &'a IdedExpr, dot: &Span, name: &str, access: Access) -> Lowered {
        let operand = Box::new(self.node(operand)?);
        let field = Name { name: name.to_owned(), span: self.positions.field_after(dot, name) };
        let span = self.positions.grouped(&operand.span).start..field.span.end;
        Ok(Node { kind: Kind::Select { operand, field, access }, span })
    }

    pub(super) fn map(
        &mut self,
        map: &'a MapExpr,
        key: fn(&mut Self, &'a IdedExpr) -> Lowered,
    ) -> Lowered<Kind> {
        let mut entries = Vec::with_capacity(map.entries.len());
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr {
                entries.push((
                    key(self, &entry.key)?,
                    Element { node: self.node(&entry.value)?, optional: entry.optional },
                ));
            }
        }
        Ok(Kind::Map(entries))
    }

    fn operator(&mut self, call: &'a CallExpr, token: Span) -> Lowered {
        let symbol = call.func_name.as_str();
        if let (operators::OPT_SELECT, [operand, field]) = (symbol, &call.args[..])
            && let Expr::Literal(LiteralValue::String(name)) = &field.expr
        {
            return self.field(operand, &token, name, Access::Optional);
        }
        let operands =
            call.args.iter().map(|operand| self.node(operand)).collect::<Lowered<Vec<_>>>()?;
        let edge = |operand: Option<&Node>| {
            operand.map_or(token.clone(), |node| self.positions.grouped(&node.span))
        };
        let mut span =
            edge(operands.first()).start.min(token.start)..edge(operands.last()).end.max(token.end);
        let incomplete = |_| malformed(token.clone(), "the operator lacks an operand");
        let kind = match symbol {
            operators::CONDITIONAL => Kind::Conditional(operands.try_into().map_err(incomplete)?),
            operators::LOGICAL_AND | operators::LOGICAL_OR => Kind::Logic {
                decisive: symbol == operators::LOGICAL_OR,
                operands: operands.try_into().map_err(incomplete)?,
            },
            operators::INDEX | operators::OPT_INDEX => {
                let [operand, index] =
                    <[Node; 2]>::try_from(operands).map_err(incomplete)?.map(Box::new);
                span.end = self.positions.after_closer(token.start);
                let access =
                    if symbol == operators::INDEX { Access::Required } else { Access::Optional };
                Kind::Index { operand, index, access }
            }
            _ => {
                let name =
                    Name { name: symbol.trim_matches(['_', '@']).to_owned(), span: token.clone() };
                resolve(name, Style::Operator, operands)
            }
        };
        Ok(Node { kind, span })
    }

    fn call(&mut self, call: &'a CallExpr, parentheses: &Span) -> Lowered {
        let bare = call.func_name.trim_start_matches('.');
        let mut name =
            Name { name: bare.to_owned(), span: self.positions.name_before(parentheses, bare) };
        let mut receiver = call.target.as_deref();
        if let Some(target) = receiver
            && let Expr::Ident(prefix) = &target.expr
            && library::is_qualified(prefix.trim_start_matches('.'), bare)
        {
            let qualified = format!("{}.{bare}", prefix.trim_start_matches('.'));
            name = Name { name: qualified, span: self.token(target).start..name.span.end };
            receiver = None;
        }
        let Some(receiver) = receiver else {
            let span = name.span.start..parentheses.end;
            return Ok(Node { kind: self.global(name, &call.args, &span)?, span });
        };
        let receiver = self.node(receiver)?;
        let span = self.positions.grouped(&receiver.span).start..parentheses.end;
        Ok(Node { kind: self.method(name, receiver, &call.args)?, span })
    }
}

pub(super) fn resolve(name: Name, style: Style, arguments: Vec<Node>) -> Kind {
    Kind::Call(Box::new(Call {
        candidates: library::find(&name.name, style),
        sum_type: OnceLock::new(),
        name,
        style,
        arguments,
    }))
}

fn is_operator(name: &str) -> bool {
    name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.')
}
