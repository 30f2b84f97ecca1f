// Protobuf messages, decoded by descriptors so that no generated code is needed.

package main

import (
	"os"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"storj.io/drpc"
)

var files *protoregistry.Files

func loadMessages(path string) {
	var set descriptorpb.FileDescriptorSet
	check(proto.Unmarshal(must(os.ReadFile(path)), &set))
	files = must(protodesc.NewFiles(&set))
}

// A message's fields are reached by their names.
type message struct {
	protoreflect.Message
}

func newMessage(name protoreflect.FullName) message {
	descriptor := must(files.FindDescriptorByName(name))
	return message{dynamicpb.NewMessage(descriptor.(protoreflect.MessageDescriptor))}
}

func decode(name protoreflect.FullName, data []byte) (message, error) {
	m := newMessage(name)
	return m, proto.Unmarshal(data, m.Interface())
}

func (m message) encode() []byte {
	return must(proto.Marshal(m.Interface()))
}

func (m message) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName(name)
}

func (m message) has(name protoreflect.Name) bool {
	return m.Has(m.field(name))
}

func (m message) get(name protoreflect.Name) protoreflect.Value {
	return m.Get(m.field(name))
}

func (m message) text(name protoreflect.Name) string {
	return m.get(name).String()
}

func (m message) child(name protoreflect.Name) message {
	return message{m.get(name).Message()}
}

func (m message) list(name protoreflect.Name) (all []message) {
	list := m.get(name).List()
	for i := range list.Len() {
		all = append(all, message{list.Get(i).Message()})
	}
	return all
}

func (m message) set(name protoreflect.Name, value any) message {
	m.Set(m.field(name), protoreflect.ValueOf(value))
	return m
}

// add gives a new element of a list, or the value of a single field, to be filled in.
func (m message) add(name protoreflect.Name) message {
	value := m.Mutable(m.field(name))
	if m.field(name).IsList() {
		value = value.List().AppendMutable()
	}
	return message{value.Message()}
}

// raw is the dRPC encoding that leaves bytes as they are.
type raw struct{}

func (raw) Marshal(data drpc.Message) ([]byte, error) {
	return data.([]byte), nil
}

func (raw) Unmarshal(data []byte, into drpc.Message) error {
	*into.(*[]byte) = append([]byte{}, data...)
	return nil
}

func receive(stream drpc.Stream) (data []byte, err error) {
	err = stream.MsgRecv(&data, raw{})
	return data, err
}
