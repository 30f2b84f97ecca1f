// Module archives, in chunks.

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"storj.io/drpc"
)

const (
	chunkSize   = 2 << 20
	moduleFiles = protoreflect.EnumNumber(1)
)

func chunkCount(size int) int {
	return (size + chunkSize - 1) / chunkSize
}

// store keeps a file under the hex of its SHA-256.
func (j *jobs) store(file []byte) {
	hash := sha256.Sum256(file)
	j.files.Store(hex.EncodeToString(hash[:]), file)
	emit("file", event{"id": hex.EncodeToString(hash[:]), "size": len(file)})
}

// upload answers with success even for a faulty transfer, as Coder does.
func (h handler) upload(stream drpc.Stream) error {
	var parts []message
	for data, err := receive(stream); err == nil; data, err = receive(stream) {
		parts = append(parts, must(decode("provisioner.FileUpload", data)))
	}
	return h.despiteFaults(stream, "UploadFile", func() ([]byte, error) {
		if file, ok := assemble(parts); ok {
			h.jobs.store(file)
		}
		return []byte{}, nil
	})
}

func assemble(parts []message) (file []byte, ok bool) {
	if len(parts) == 0 {
		return nil, false
	}
	announced := parts[0].child("data_upload")
	hash := announced.get("data_hash").Bytes()
	for index, part := range parts[1:] {
		chunk := part.child("chunk_piece")
		if int(chunk.get("piece_index").Int()) != index || !bytes.Equal(chunk.get("full_data_hash").Bytes(), hash) {
			return nil, false
		}
		file = append(file, chunk.get("data").Bytes()...)
	}
	actual := sha256.Sum256(file)
	return file, bytes.Equal(actual[:], hash) &&
		announced.get("upload_type").Enum() == moduleFiles &&
		int(announced.get("file_size").Int()) == len(file) &&
		int(announced.get("chunks").Int()) == chunkCount(len(file))
}

func (h handler) download(stream drpc.Stream) error {
	data, err := receive(stream)
	if err != nil {
		return err
	}
	request := must(decode("provisionerd.FileRequest", data))
	stored, found := h.jobs.files.Load(request.text("file_id"))
	if !found || request.get("upload_type").Enum() != moduleFiles {
		failure := newMessage("provisioner.FileUpload")
		failure.add("error").set("error", "no such file")
		return stream.MsgSend(failure.encode(), raw{})
	}
	parts := split(stored.([]byte))
	last := len(parts) - 1
	for _, part := range parts[:last] {
		if err := stream.MsgSend(part.encode(), raw{}); err != nil {
			return err
		}
	}
	return h.despiteFaults(stream, "DownloadFile", func() ([]byte, error) {
		return parts[last].encode(), nil
	})
}

func split(file []byte) []message {
	hash := sha256.Sum256(file)
	parts := []message{newMessage("provisioner.FileUpload")}
	parts[0].add("data_upload").
		set("upload_type", moduleFiles).
		set("data_hash", hash[:]).
		set("file_size", int64(len(file))).
		set("chunks", int32(chunkCount(len(file))))
	for data := range slices.Chunk(file, chunkSize) {
		part := newMessage("provisioner.FileUpload")
		part.add("chunk_piece").
			set("data", data).
			set("full_data_hash", hash[:]).
			set("piece_index", int32(len(parts)-1))
		parts = append(parts, part)
	}
	return parts
}
