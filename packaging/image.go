package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/keelson-dev/keelson/internal/image"
)

// image writes an archive for each platform, or pushes them all under one tag.
func (j *job) image(ctx context.Context) error {
	if _, err := name.NewTag(j.tag); err != nil {
		return fmt.Errorf("the image's name: %w", err)
	}
	if _, err := name.NewTag(j.tag, name.StrictValidation); err != nil && j.push {
		return fmt.Errorf("to push, name the registry and the tag, as in IMAGE=registry.example.com/keelson:v1: %w", err)
	}
	var images []v1.Image
	for _, platform := range j.platforms {
		if err := j.withProgram(ctx, platform, "", func(program string) error {
			built, err := image.Keelson(program, j.version)
			images = append(images, built)
			if err != nil || j.push {
				return err
			}
			var archive bytes.Buffer
			if err := image.WriteArchive(&archive, j.tag, built); err != nil {
				return err
			}
			return j.write(j.fileName("keelson-image", platform)+".tar", archive.Bytes())
		}); err != nil {
			return err
		}
	}
	if !j.push {
		return nil
	}
	digest, err := image.Push(ctx, j.tag, images...)
	if err == nil {
		_, err = fmt.Fprintf(j.report, "%s@%s\n", j.tag, digest)
	}
	return err
}
